"""A classifier of a model in this process: its file, and the work behind its methods."""

import os
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from handful.classifier import Classifier
from handful.inputs import Support, TargetLike, read_support, read_targets
from handful.inputs.classifier_file import Index, examples_of, stored_image, write_classifier
from handful.predictions import OnError
from handful.result import Result
from handful.runtime.adaptation import Adaptation
from handful.threads import Watch, map_in_threads

if TYPE_CHECKING:
    from handful.runtime.model import Model


class LocalEngine:
    def __init__(self, model: "Model", data: bytes, adaptation: Adaptation | None = None) -> None:
        self.settings = model.settings
        self._model, self._data, self._adaptation = model, data, adaptation

    def __reduce__(self) -> tuple[object, ...]:
        """A copy adapts again at its first use, from the file's features."""
        return LocalEngine, (self._model, self._data)

    def predict(self, target: TargetLike, *, transductive: bool, on_error: OnError) -> Result:
        targets = read_targets(target, self.settings, on_error)
        return self._model.label(self._adapted(), targets, transductive=transductive, on_error=on_error)

    def adapt(self, support: Support) -> Classifier[Result]:
        return self._model.make_classifier(support)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        from handful.runtime.export import export_onnx

        export_onnx(self._model, read_support(self._data, self.settings), path)

    def _adapted(self) -> Adaptation:
        if self._adaptation is None:
            self._adaptation = self._model.adaptation(read_support(self._data, self.settings))
        return self._adaptation


def classifier_file(
    model: "Model", support: Support, features: np.ndarray, adaptation: Adaptation, watch: Watch
) -> bytes:
    images, embedder = [], model.embedder
    small = partial(
        stored_image,
        size=embedder.size,
        fingerprint=embedder.fingerprint,
        settings=model.settings,
        long_frames=embedder.long_frames,
    )
    with closing(map_in_threads(small, support.sources, model.settings.threads)) as shrunk:
        for image in shrunk:
            images.append(image)
            watch()
    index = Index(
        model=adaptation.model,
        model_id=adaptation.model_id,
        embedder=model.embedder.fingerprint,
        embedder_record=model.embedder.record,
        doubtful_support=adaptation.doubtful_support,
        examples=examples_of(support),
    )
    return write_classifier(index, images, features if index.embedder else None)
