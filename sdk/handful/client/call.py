"""One request, apart from its I/O: from inputs to a form, and from the reply to what a local call returns."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

import numpy as np

from handful.client.form import Form, name_on_server
from handful.client.images import Shrinker
from handful.client.packer import Packer
from handful.errors import TaskError
from handful.features.file import open_streamed_rows
from handful.features.rows import EmbedderRecord, Row
from handful.inputs import Source, Support
from handful.inputs.classifier_file import examples_of, restored, stored_image
from handful.predictions import OnError
from handful.protocol import Catalog, from_reply
from handful.result import Result

Answer = TypeVar("Answer")


class Call(ABC, Generic[Answer]):
    """Close it when it has been sent."""

    route: ClassVar[str]

    def __init__(self, model: str | None, shrinker: Shrinker) -> None:
        self.model, self._shrinker = model, shrinker
        self._form: Form | None = None
        self._spares_images = True

    def form(self, catalog: Catalog) -> Form:
        """Built once, however often it is sent."""
        if self._form is None:
            self._form = Form()
            self._packer = Packer(self._form, catalog, self.model, self._shrinker)
            self._pack(self._packer)
            self._packer.write()
        return self._form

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


class PredictCall(Call[Result]):
    route = "adapt_and_predict"

    def __init__(
        self,
        model: str | None,
        shrinker: Shrinker,
        support: Support,
        targets: Sequence[Source],
        transductive: bool,
        on_error: OnError,
    ) -> None:
        super().__init__(model, shrinker)
        self._support, self._targets, self._transductive, self._on_error = support, targets, transductive, on_error

    def _pack(self, packer: Packer) -> None:
        packer.form.add_text("transductive", bool(self._transductive))
        packer.add_support(self._support, spare_images=self._spares_images)
        packer.add_targets(self._targets, self._on_error)

    def answer(self, reply: bytes) -> Result:
        result, packer = from_reply(json.loads(reply)), self._packer
        own_labels = dict(zip(result.classes, self._support.real_classes, strict=True))
        errors = zip(self._targets, result.row_errors, strict=True)
        # Where every target was skipped, the reply cannot show which outputs there are.
        lacks_unknown = packer.served.outputs.unknown and result.unknown is None
        return replace(
            result,
            classes=self._support.real_classes,
            names=[target.name for target in self._targets],
            unknown=np.full(len(result), np.nan) if lacks_unknown else result.unknown,
            labels_before_critic=[
                None if label is None else own_labels[label] for label in result.labels_before_critic
            ],
            doubtful_support=packer.own_names(result.doubtful_support),
            nearest=[packer.own_names(names) for names in result.nearest],
            row_errors=[packer.skipped.get(target, error) for target, error in errors],
            sources=self._targets,
        )


class AdaptCall(Call[bytes]):
    """Its answer is a classifier file."""

    route = "adapt"

    def __init__(self, model: str | None, shrinker: Shrinker, support: Support) -> None:
        super().__init__(model, shrinker)
        self._support = support

    def _pack(self, packer: Packer) -> None:
        packer.add_support(self._support, spare_images=self._spares_images)

    def answer(self, reply: bytes) -> bytes:
        support, packer, served = self._support, self._packer, self._packer.served
        unsent_images = {
            number: stored_image(
                source, served.preprocessing.size, served.embedder, self._shrinker.settings, served.long_frames
            )
            for number, source in enumerate(support.sources)
            if source in packer.spared
        }
        return restored(reply, examples_of(support), packer.own_names, unsent_images)


class EmbedCall(Call[tuple[EmbedderRecord, list[Row | TaskError]]]):
    """Its answer has each image's row, or why it was skipped."""

    route = "embed"

    def __init__(self, model: str | None, shrinker: Shrinker, images: Sequence[Source], on_error: OnError) -> None:
        super().__init__(model, shrinker)
        self.images, self._on_error = images, on_error

    def _pack(self, packer: Packer) -> None:
        packer.add_targets(self.images, self._on_error)

    def answer(self, reply: bytes) -> tuple[EmbedderRecord, list[Row | TaskError]]:
        index, rows = open_streamed_rows(io.BytesIO(reply), "the server's answer")
        outcomes: list[Row | TaskError] = []
        taken = 0
        for image in self.images:
            name = name_on_server(image.name)
            if index.names[taken : taken + 1] == [name]:
                outcomes.append(rows[taken])
                taken += 1
            else:
                outcomes.append(TaskError(self._packer.skipped.get(image) or index.errors[name]))
        return index.embedder, outcomes
