"""A loaded bundle, and the one path from images to a result."""

import logging
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from handful.bundle import DEFAULT_MODEL, Bundle, open_bundle, read_bundle
from handful.bundle.catalog import SHIPPED
from handful.bundle.first_release import answering_model
from handful.classifier import Classifier
from handful.errors import TaskError
from handful.features.rows import EmbedderRecord, Row
from handful.features.value import Features
from handful.inputs import LabelsLike, Source, Support, SupportLike, TargetLike, read_support, read_targets
from handful.predictions import OnError, check_on_error
from handful.result import Result
from handful.runtime.adaptation import Adaptation, adapt_once
from handful.runtime.embedder import Embedder, Progress
from handful.runtime.head import Head
from handful.runtime.local_classifier import LocalEngine, classifier_file
from handful.runtime.scores import Scores
from handful.settings import Settings
from handful.threads import unwatched
from handful.wording import counted, some

logger = logging.getLogger(__name__)

MAPPED_AT_ONCE = 32
"""Patch features are large, so a pile's are not all kept."""

Timer: TypeAlias = Callable[[str], AbstractContextManager[object]]
"""Entered around each stage: "embed" (once for the support, once for the targets), "adapt" and "predict"."""


def load(name_or_path: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", *, cache: bool = False) -> "Model":
    """Load a model by its name, or from a bundle's folder. First use downloads a pretrained trunk.

    Args:
        device: "auto", "cpu", "cuda", or "cuda:N" for one GPU of several.
        cache: whether to keep images' features on disk, as the commands do, for later runs and other processes.
    """
    settings = Settings.from_environment()
    return Model(open_bundle(name_or_path, settings), settings, device=device, disk_cache=cache)


class Model:
    """A model in this process, from `handful.load`. Calls do not change it, so threads may share it."""

    def __init__(self, bundle: Bundle, settings: Settings, *, device: str = "auto", disk_cache: bool = False) -> None:
        bundle.verify()
        manifest = bundle.manifest
        self.bundle = bundle
        self.settings = settings
        self.embedder = Embedder(
            bundle.folder, manifest.trunk, manifest.preprocessing.size, settings, device=device, disk_cache=disk_cache
        )
        self.head = Head(bundle, self.embedder.device, settings)
        self.name = bundle.name
        self.model_id = bundle.model_id
        self.device = self.embedder.device
        self._asked_for = str(device), disk_cache
        self._retired: dict[str, Model] = {}

    def __repr__(self) -> str:
        return f"<handful.Model {self.name} ({self.model_id}) on {self.device}>"

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle names the bundle, and holds no weights."""
        return _unpickled, (str(self.bundle.folder), self.name, self.model_id, *self._asked_for)

    def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        labels: LabelsLike | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the target images from the labelled examples in the support.

        Args:
            support: a folder or ZIP of class folders, `{label: [images]}`, `[(image, label)]`, a CSV of
                `image,label`, or a classifier or its file.
            target: a folder or ZIP, one image or a list. An image is a path, bytes, an open binary file, a PIL image
                or a NumPy array. Features stand for their images.
            labels: one for each image of the support, which is then whatever a target may be.
            transductive: whether to learn from the targets too. Without it, no answer depends on another target.
            on_error: with "skip", a target that cannot be read gets the label None, and the rest go on.
        """
        examples, targets = read_support(support, self.settings, labels), read_targets(target, self.settings, on_error)
        return self.run(examples, targets, transductive=transductive, on_error=on_error)

    def adapt(self, support: SupportLike, *, labels: LabelsLike | None = None) -> Classifier[Result]:
        """Adapt once, to predict often. The classifier keeps its own small copy of the support."""
        return self.make_classifier(read_support(support, self.settings, labels))

    def embed(self, images: TargetLike, *, on_error: OnError = "raise") -> Features:
        """The features of whatever a target may be. With `on_error="skip"`, `errors` names the images left out."""
        check_on_error(on_error)
        record, errors = self.embedder_record(), dict[str, str]()
        sources = read_targets(images, self.settings, on_error)
        kept = list(self.named_rows(sources, errors if on_error == "skip" else None))
        if errors:
            logger.warning("left out %s: %s", counted(len(errors), "image"), some(errors.values(), most=3))
        return Features(record, [name for name, _ in kept], [row for _, row in kept], errors)

    # The methods below are internal: the command, the server and batch scoring use them.

    def answering(self, saved_by: str | None) -> "Model":
        """Itself, or the model which had its name and that id, so that what it saved keeps its answers."""
        name = answering_model(self.name, saved_by)
        if name == self.name or self.bundle.folder.parent != SHIPPED:
            return self
        if name not in self._retired:
            device, cache = self._asked_for
            self._retired[name] = Model(read_bundle(SHIPPED / name), self.settings, device=device, disk_cache=cache)
        return self._retired[name]

    def embedder_record(self) -> EmbedderRecord:
        if self.embedder.record is None:
            raise TaskError(f"the model {self.name} has no trunk, and so no features: use the default model")
        return self.embedder.record

    def named_rows(
        self, sources: Sequence[Source], errors: dict[str, str] | None, progress: Progress = unwatched
    ) -> Generator[tuple[str, Row]]:
        """A bad image goes into `errors`, or raises if that is None."""
        with closing(self.embedder.rows(sources)) as rows:
            for done, (source, row) in enumerate(zip(sources, rows, strict=True), start=1):
                if not isinstance(row, TaskError):
                    yield source.name, row
                elif errors is None:
                    raise row
                else:
                    errors[source.name] = str(row)
                progress(done, len(sources))

    def run(
        self,
        support: Support,
        targets: Sequence[Source],
        *,
        transductive: bool = True,
        on_error: OnError = "raise",
        progress: Progress = unwatched,
        timer: Timer = nullcontext,
    ) -> Result:
        """`adapt_and_predict` for inputs that are already read. Progress counts the support and the targets."""
        self.check_options(transductive, on_error)
        shots, total = len(support.sources), len(support.sources) + len(targets)
        progress(0, total)
        adaptation = self.adaptation(support, progress=lambda done, _: progress(done, total), timer=timer)
        return self.label(
            adaptation,
            targets,
            transductive=transductive,
            on_error=on_error,
            progress=lambda done, _: progress(shots + done, total),
            timer=timer,
        )

    def make_classifier(
        self, support: Support, *, progress: Progress = unwatched, timer: Timer = nullcontext
    ) -> Classifier[Result]:
        """`adapt` for a support that is already read."""
        model = self.answering(support.saved_by)
        features, adaptation = model.embed_and_adapt(support, progress, timer)
        data = classifier_file(model, support, features, adaptation, lambda: progress(len(features), len(features)))
        return Classifier(data, LocalEngine(self, data, adaptation))

    def adaptation(self, support: Support, *, progress: Progress = unwatched, timer: Timer = nullcontext) -> Adaptation:
        """The first half of `run`. `progress` is also called during a long adaptation, which it may stop."""
        return self.answering(support.saved_by).embed_and_adapt(support, progress, timer)[1]

    def label(
        self,
        adaptation: Adaptation,
        targets: Sequence[Source],
        *,
        transductive: bool = True,
        on_error: OnError = "raise",
        progress: Progress = unwatched,
        timer: Timer = nullcontext,
    ) -> Result:
        """The second half of `run`."""
        self.check_options(transductive, on_error)
        model = self.answering(adaptation.model_id)
        row_errors: list[str | None] = []

        def watch() -> None:
            progress(len(row_errors), len(targets))

        def score(some: Sequence[Source], transductive: bool) -> Scores:
            rows: list[Row] = []
            with timer("embed"), closing(model.embedder.rows(some)) as outcomes:
                for row in outcomes:
                    if not isinstance(row, TaskError):
                        rows.append(row)
                    elif on_error == "raise":
                        raise row
                    row_errors.append(str(row) if isinstance(row, TaskError) else None)
                    watch()
            with timer("predict"):
                return model.head.predict(adaptation.adapted, rows, transductive=transductive, after_pass=watch)

        if not model.bundle.manifest.outputs.second_look:
            return adaptation.result(score(targets, transductive), targets, row_errors)
        starts = range(0, len(targets), MAPPED_AT_ONCE)
        scores = Scores.join([score(targets[start : start + MAPPED_AT_ONCE], transductive=False) for start in starts])
        if transductive:
            with timer("predict"):
                scores = model.head.reconsider(adaptation.adapted, scores, watch)
        return adaptation.result(scores, targets, row_errors)

    def check_options(self, transductive: bool, on_error: str = "raise") -> None:
        check_on_error(on_error)
        if not transductive and not self.bundle.manifest.accepts.independent_targets:
            raise TaskError(
                f"the model {self.name} cannot label each target on its own, since its batch norm reads them all:"
                " leave transductive on, or use the default model"
            )

    def embed_and_adapt(
        self, support: Support, progress: Progress = unwatched, timer: Timer = nullcontext
    ) -> tuple[np.ndarray, Adaptation]:
        self.head.check_shape(support.class_numbers)
        with timer("embed"):
            features = self.embedder.embed(support.sources, progress)
        with timer("adapt"):
            return features, adapt_once(self.head, support, features, lambda: progress(len(features), len(features)))


def shared_model(name_or_path: str | os.PathLike[str], device: str, cache: bool) -> Model:
    """As `load`, but a process that asks again and again, as joblib's workers do, loads it once."""
    settings = Settings.from_environment()
    bundle = open_bundle(name_or_path, settings)
    return _loaded(bundle.folder, bundle.model_id, settings, device, cache)


@lru_cache(maxsize=4)
def _loaded(folder: Path, model_id: str, settings: Settings, device: str, cache: bool) -> Model:
    return Model(read_bundle(folder), settings, device=device, disk_cache=cache)


def _unpickled(folder: str, name: str, model_id: str, device: str, cache: bool) -> Model:
    """Pickles hold this function's name. On another machine the bundle lies elsewhere, and is found by its name."""
    model = shared_model(Path(folder) if Path(folder).is_dir() else name, device, cache)
    if model.model_id != model_id:
        logger.warning("the model %s was %s when it was pickled, and is now %s", name, model_id, model.model_id)
    return model
