"""One call, apart from its I/O: from inputs to a request body, and from the reply to what a local call returns."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from handful.client.form import Form, name_on_server
from handful.client.images import Shrinker
from handful.errors import TaskError
from handful.inputs import Source, Support
from handful.inputs.classifier_file import Example, Index, relabel, write_classifier
from handful.protocol import Catalog, ServedModel, from_reply, support_names, unknown_model
from handful.result import Result
from handful.settings import Settings
from handful.threads import map_in_threads

PART_HEADER_BYTES = 512


class Call:
    """Without targets it is a call of `adapt`. Close it when it is done."""

    def __init__(
        self,
        support: Support,
        targets: Sequence[Source],
        model: str | None,
        options: Mapping[str, object],
        shrinker: Shrinker,
        settings: Settings,
    ) -> None:
        self.route = "adapt_and_predict" if targets else "adapt"
        self.model = model
        self._support, self._targets, self._options = support, targets, options
        self._shrinker, self._threads = shrinker, settings.threads
        self._form: Form | None = None
        self._may_send_features = bool(targets)
        self._has_unknown = False
        self._skipped: dict[Source, str] = {}
        self._own_names: dict[str, str] = {}

    def form(self, catalog: Catalog) -> Form:
        """Built once, however often it is sent."""
        if self._form is None:
            served = catalog.find(self.model)
            if served is None:
                raise unknown_model(self.model, [model.name for model in catalog.models])
            self._form = Form()
            self._write(self._form, served, catalog)
        return self._form

    def start_again(self) -> None:
        """The server's model has changed. Images suit whichever replica answers next, and features may not."""
        self.close()
        self._may_send_features = False

    def close(self) -> None:
        if self._form is not None:
            self._form.close()
            self._form = None

    def _write(self, form: Form, served: ServedModel, catalog: Catalog) -> None:
        self._has_unknown = served.outputs.unknown
        for field, value in {"model": served.name, "model_id": served.model_id, **self._options}.items():
            form.add_text(field, value)
        catalog.limits.check_images(len(self._support.sources) + len(self._targets))
        uploads = [("target", target) for target in self._targets]
        if not self._write_features(form, served):
            uploads[:0] = [("support", source) for source in self._support.sources]
            for label in self._support.labels:
                form.add_text("labels", label)
            names = [source.name for source in self._support.sources]
            on_server = support_names([name_on_server(name) for name in names], self._support.labels)
            self._own_names = dict(zip(on_server, names, strict=True))
        room = (catalog.limits.body_bytes - form.size) // len(uploads) - PART_HEADER_BYTES

        def file_for(upload: tuple[str, Source]) -> bytes:
            field, source = upload
            try:
                return self._shrinker.file_for(source, served.preprocessing.size, max(room, 0))
            except TaskError as error:
                if field == "support" or self._options["on_error"] == "raise":
                    raise
                self._skipped[source] = str(error)
                return b""  # The server skips it in turn, which keeps its row.

        with closing(map_in_threads(file_for, uploads, self._threads)) as files:
            for (field, source), data in zip(uploads, files, strict=True):
                form.add_file(field, source.name, data)
                catalog.limits.check_body(form.size)

    def _write_features(self, form: Form, served: ServedModel) -> bool:
        """Send a classifier without its images, if its features are the ones that the server would compute."""
        support = self._support
        if not (self._may_send_features and served.embedder and support.saved_features):
            return False
        if (features := support.saved_features(served.embedder)) is None:
            return False
        pairs = zip(support.sources, support.labels, strict=True)
        index = Index(
            model=served.name,
            model_id=served.model_id,
            embedder=served.embedder,
            doubtful_support=[],
            examples=[Example(name=source.name, label=label) for source, label in pairs],
        )
        form.add_text("embedder", served.embedder)
        form.add_file("classifier", "the classifier", write_classifier(index, [], features))
        return True

    def result(self, reply: dict[str, Any]) -> Result:
        """Put back what the wire does not carry: labels as given, names as given, and the images."""
        result = from_reply(reply)
        own_labels = dict(zip(result.classes, self._support.classes, strict=True))
        errors = zip(self._targets, result.row_errors, strict=True)
        # Where every target was skipped, the reply cannot show that the model has this output.
        lacks_unknown = self._has_unknown and result.unknown is None
        return replace(
            result,
            classes=list(self._support.classes),
            names=[target.name for target in self._targets],
            unknown=np.full(len(result), np.nan) if lacks_unknown else result.unknown,
            labels_before_critic=[
                None if label is None else own_labels[label] for label in result.labels_before_critic
            ],
            doubtful_support=[self._own_names.get(name, name) for name in result.doubtful_support],
            row_errors=[self._skipped.get(target, error) for target, error in errors],
            sources=self._targets,
        )

    def classifier_file(self, reply: bytes) -> bytes:
        return relabel(reply, self._support.classes)
