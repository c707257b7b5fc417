"""One request, apart from its I/O: from inputs to a form, and from the reply to what a local call returns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, TypeVar

import httpx
import numpy as np

from handful.client.form import Form
from handful.client.images import Shrinker
from handful.client.packer import Packer
from handful.inputs import Source, Support
from handful.inputs.classifier_file import examples_of, restored, stored_image
from handful.predictions import OnError
from handful.result import Result
from handful.wire.protocol import Catalog, from_reply

Answer = TypeVar("Answer")


@dataclass
class Call(ABC, Generic[Answer]):
    """Close it when it has been sent."""

    route: ClassVar[str]
    model: str | None
    shrinker: Shrinker
    _form: Form | None = field(default=None, init=False)
    _spares_images: bool = field(default=True, init=False)

    def request(self, http: httpx.Client | httpx.AsyncClient, catalog: Catalog) -> httpx.Request:
        """Its form is built once, however often it is sent."""
        if self._form is None:
            self._form = Form()
            self._packer = Packer(self._form, catalog, self.model, self.shrinker)
            self._pack(self._packer)
            self._packer.write()
        return self._form.request(http, self.route)

    def start_again(self) -> None:
        """The server's model has changed. Images suit whichever replica answers next, and features may not."""
        self.close()
        self._spares_images = False

    def close(self) -> None:
        if self._form is not None:
            self._form.close()
            self._form = None

    @abstractmethod
    def _pack(self, packer: Packer) -> None: ...

    @abstractmethod
    def answer(self, reply: bytes) -> Answer:
        """Put back what the wire does not carry: labels as given, names as given, and the images."""


@dataclass
class PredictCall(Call[Result]):
    route = "adapt_and_predict"
    support: Support
    targets: Sequence[Source]
    transductive: bool
    on_error: OnError

    def _pack(self, packer: Packer) -> None:
        packer.form.add_text("transductive", bool(self.transductive))
        packer.add_support(self.support, spare_images=self._spares_images)
        packer.add_targets(self.targets, self.on_error)

    def answer(self, reply: bytes) -> Result:
        result, packer = from_reply(json.loads(reply)), self._packer
        own_labels = dict(zip(result.classes, self.support.real_classes, strict=True))
        errors = zip(self.targets, result.row_errors, strict=True)
        # Where every target was skipped, the reply cannot show which outputs there are.
        lacks_unknown = packer.served.outputs.unknown and result.unknown is None
        return replace(
            result,
            classes=self.support.real_classes,
            names=[target.name for target in self.targets],
            unknown=np.full(len(result), np.nan) if lacks_unknown else result.unknown,
            labels_before_critic=[
                None if label is None else own_labels[label] for label in result.labels_before_critic
            ],
            doubtful_support=packer.own_names(result.doubtful_support),
            nearest=[packer.own_names(names) for names in result.nearest],
            row_errors=[packer.skipped.get(target, error) for target, error in errors],
            sources=self.targets,
        )


@dataclass
class AdaptCall(Call[bytes]):
    """Its answer is a classifier file."""

    route = "adapt"
    support: Support

    def _pack(self, packer: Packer) -> None:
        packer.add_support(self.support, spare_images=self._spares_images)

    def answer(self, reply: bytes) -> bytes:
        support, packer, served = self.support, self._packer, self._packer.served
        unsent_images = {
            number: stored_image(
                source, served.preprocessing.size, served.embedder, self.shrinker.settings, served.long_frames
            )
            for number, source in enumerate(support.sources)
            if source in packer.spared
        }
        return restored(reply, examples_of(support), packer.own_names, unsent_images)
