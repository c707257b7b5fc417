"""A classifier of a model in this process: its file, and the work behind its methods."""

import io
import os
from contextlib import closing, nullcontext
from functools import cached_property, partial
from typing import IO

import numpy as np

from handful.classifier import Classifier
from handful.core.threads import Progress, map_in_threads, unwatched
from handful.features.rows import stack
from handful.inputs import Label, Source, Support, TargetLike, read_support, read_targets
from handful.inputs.classifier_file import Index, examples_of, stored_image, stream_classifier
from handful.pipeline.adaptation import Adaptation
from handful.pipeline.pipeline import Pipeline, Timer
from handful.predictions import OnError
from handful.render.advice import warn_of_weak_words
from handful.result import Result


class LocalEngine:
    def __init__(self, pipeline: Pipeline, data: bytes, adaptation: Adaptation | None = None) -> None:
        self.settings = pipeline.settings
        self._pipeline, self._data, self._adaptation = pipeline, data, adaptation

    def __reduce__(self) -> tuple[object, ...]:
        """A copy adapts again at its first use, from the file's features."""
        return LocalEngine, (self._pipeline, self._data)

    def predict(self, target: TargetLike, *, transductive: bool, on_error: OnError) -> Result:
        result = self._label(read_targets(target, self.settings, on_error), transductive, on_error)
        if warn_of_weak_words(result, self._by_words):
            self._by_words = set()  # Once is enough, for a camera's frames too.
        return result

    @cached_property
    def _by_words(self) -> set[Label]:
        return self._support().classes_without_images

    def _label(self, targets: list[Source], transductive: bool, on_error: OnError) -> Result:
        if self._adaptation is None:
            support = self._support()
            self._pipeline = self._pipeline.suited_to(support.sources)
            self._adaptation = self._pipeline.adapt(support)[1]
        if self._pipeline.suited_to(targets) is not self._pipeline:  # Their encoder has to read the examples too.
            return self._pipeline.run(self._support(), targets, transductive=transductive, on_error=on_error)
        return self._pipeline.label(self._adaptation, targets, transductive=transductive, on_error=on_error)

    def adapt(self, support: Support) -> Classifier[Result]:
        return make_classifier(self._pipeline, support)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        from handful.pipeline.export import export_onnx

        export_onnx(self._pipeline, self._support(), path)

    def _support(self) -> Support:
        return read_support(self._data, self.settings)


def make_classifier(pipeline: Pipeline, support: Support) -> Classifier[Result]:
    adaptation = adapt_into(file := io.BytesIO(), pipeline, support)
    data = file.getvalue()
    return Classifier(data, LocalEngine(pipeline.suited_to(support.sources), data, adaptation))


def adapt_into(
    file: IO[bytes],
    pipeline: Pipeline,
    support: Support,
    progress: Progress = unwatched,
    timer: Timer = nullcontext,
    *,
    remember: bool = True,
) -> Adaptation:
    """Write the classifier's file. Only a few images are in memory at a time."""
    pipeline = pipeline.suited_to(support.sources)
    features, adaptation = pipeline.adapt(support, progress, timer, remember=remember)
    encoder = pipeline.encoder
    small = partial(
        stored_image,
        size=encoder.size,
        fingerprint=encoder.fingerprint,
        settings=pipeline.settings,
        long_frames=encoder.long_frames,
    )
    index = Index(
        model=adaptation.model,
        model_id=adaptation.model_id,
        embedder=encoder.fingerprint,
        embedder_record=encoder.record and encoder.record.narrowed(pipeline.head.outputs),
        doubtful_support=adaptation.doubtful_support,
        examples=examples_of(support),
        text_encoder=pipeline.text_encoder().fingerprint if support.has_words else None,
    )
    if adaptation.pile and index.embedder:
        index.pile = len(adaptation.pile)
        features = np.concatenate([features, stack(adaptation.pile)])
    with closing(map_in_threads(small, support.sources, pipeline.settings.threads)) as images:
        stream_classifier(file, index, images, features if index.embedder else None)
    return adaptation
