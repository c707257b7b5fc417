"""From inputs that have been read to a result: sources, features, an adapted head, scores."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from handful.bundle import Bundle, open_bundle, read_bundle
from handful.core.errors import ModelError, TaskError
from handful.core.settings import Settings
from handful.core.threads import Progress, unwatched
from handful.encoders.image import ImageEncoder
from handful.encoders.shipped import shipped_encoders
from handful.features.rows import EmbedderRecord, FeatureRow
from handful.heads import open_head
from handful.heads.base import Head
from handful.heads.one_class import OneClassHead
from handful.heads.scores import Scores
from handful.inputs import Source, Support
from handful.pipeline.adaptation import Adaptation, adapt_once
from handful.predictions import OnError, check_on_error
from handful.result import Result

logger = logging.getLogger(__name__)

Timer: TypeAlias = Callable[[str], AbstractContextManager[object]]
"""Entered around each stage: "embed" (once for the support, once for the targets), "adapt" and "predict"."""


class Pipeline:
    """Calls do not change it, so threads may share it."""

    def __init__(self, bundle: Bundle, settings: Settings, *, device: str = "auto", disk_cache: bool = False) -> None:
        bundle.verify()
        manifest = bundle.manifest
        self.bundle, self.settings, self.name, self.model_id = bundle, settings, bundle.name, bundle.model_id
        self.encoder = ImageEncoder(
            bundle.folder, manifest.trunk, manifest.preprocessing.size, settings, device=device, disk_cache=disk_cache
        )
        self.device = self.encoder.device
        if manifest.trunk:
            _ = self.encoder.trunk  # A fault in it is found when the model is loaded.
        offered = {output.name: output for output in self.encoder.record.outputs} if self.encoder.record else {}
        if lacking := [name for name in manifest.head.reads if name not in offered]:
            raise ModelError(f"the head of {bundle.folder} reads {lacking[0]}, which its trunk lacks: export it again")
        outputs = [offered[name] for name in manifest.head.reads or offered]
        self.head = open_head(bundle, self.device, settings, outputs)
        self._asked_for = str(device), disk_cache

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle names the bundle, and holds no weights."""
        return _unpickled, (str(self.bundle.folder), self.name, self.model_id, *self._asked_for)

    def suited_to(self, sources: Iterable[Source]) -> "Pipeline":
        """The same head behind the encoder of the features that come without their images, if it can read them.

        One encoder reads a whole task: accuracy falls if examples and targets were read at different sizes.
        """
        theirs = next((each.features.embedder for each in sources if each.features and each.content is None), None)
        if theirs is None or self.encoder.record is None or self.encoder.record.is_like(theirs):
            return self
        return self._with_other_encoders.get(theirs.origin, self)

    def head_for(self, ways: int) -> Head:
        """A head that can only compare classes leaves a support of one class to `OneClassHead`."""
        return self._one_class_head if ways < self.head.least_ways and self.head.outputs else self.head

    def embedder_record(self) -> EmbedderRecord:
        if self.encoder.record is None:
            raise TaskError(f"the model {self.name} has no trunk, and so no features: use the default model")
        return self.encoder.record

    def check_options(self, transductive: bool, on_error: str = "raise") -> None:
        check_on_error(on_error)
        if not transductive and not self.bundle.manifest.accepts.independent_targets:
            raise TaskError(
                f"the model {self.name} cannot label each target on its own, since its batch norm reads them all:"
                " leave transductive on, or use the default model"
            )

    def named_rows(
        self, sources: Sequence[Source], errors: dict[str, str] | None, progress: Progress = unwatched
    ) -> Generator[tuple[str, FeatureRow]]:
        """A bad image goes into `errors`, or raises if that is None."""
        outputs = self.embedder_record().outputs
        with closing(self.encoder.rows(sources)) as rows:
            for done, (source, row) in enumerate(zip(sources, rows, strict=True), start=1):
                if not isinstance(row, TaskError):
                    yield source.name, row.select(outputs)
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
        """`adapt`, then `label`. Progress counts the support and the targets."""
        self.check_options(transductive, on_error)
        shots, total = len(support.sources), len(support.sources) + len(targets)
        progress(0, total)
        suited = self.suited_to([*support.sources, *targets])
        adaptation = suited.adapt(support, lambda done, _: progress(done, total), timer)[1]
        return suited.label(
            adaptation,
            targets,
            transductive=transductive,
            on_error=on_error,
            progress=lambda done, _: progress(shots + done, total),
            timer=timer,
        )

    def adapt(
        self, support: Support, progress: Progress = unwatched, timer: Timer = nullcontext
    ) -> tuple[np.ndarray, Adaptation]:
        """Also gives the support's features. `progress` is called during a long adaptation too, which it may stop."""
        head = self.head_for(len(support.classes))
        head.check_shape(support.class_numbers)
        with timer("embed"):
            features = self.encoder.embed(support.sources, progress, head.outputs)
        with timer("adapt"):
            return features, adapt_once(head, support, features, lambda: progress(len(features), len(features)))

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
        self.check_options(transductive, on_error)
        adapted, row_errors = adaptation.adapted, list[str | None]()
        head = self.head_for(adapted.ways)

        def watch() -> None:
            progress(len(row_errors), len(targets))

        def score(some: Sequence[Source]) -> Scores:
            rows: list[FeatureRow] = []
            with timer("embed"), closing(self.encoder.rows(some, head.outputs)) as outcomes:
                for row in outcomes:
                    if not isinstance(row, TaskError):
                        rows.append(row)
                    elif on_error == "raise":
                        raise row
                    row_errors.append(str(row) if isinstance(row, TaskError) else None)
                    watch()
            with timer("predict"):
                return head.predict_part(adapted, rows, transductive=transductive, watch=watch)

        step = head.rows_at_once or len(targets)
        scores = Scores.join([score(targets[start : start + step]) for start in range(0, len(targets), step)])
        if transductive:
            with timer("predict") if head.rows_at_once else nullcontext():
                scores = head.revise(adapted, scores, watch)
        return adaptation.result(scores, targets, row_errors)

    @cached_property
    def _with_other_encoders(self) -> dict[str | None, "Pipeline"]:
        """By origin: the same network at other sizes."""
        others: dict[str | None, Pipeline] = {}
        own, (device, disk_cache) = self.bundle.manifest.trunk, self._asked_for
        for folder, trunk, size in shipped_encoders():
            encoder = ImageEncoder(folder, trunk, size, self.settings, device=device, disk_cache=disk_cache)
            if own and own.source == trunk.source and encoder.record and encoder.record.has(self.head.outputs):
                others[encoder.record.origin] = other = object.__new__(Pipeline)
                vars(other).update(vars(self), encoder=encoder, _with_other_encoders=others)
        return others

    @cached_property
    def _one_class_head(self) -> Head:
        return OneClassHead(self.bundle, self.device, self.settings, self.head.outputs)


def shared_pipeline(name_or_path: str | os.PathLike[str], device: str, cache: bool) -> Pipeline:
    """A process that asks again and again, as joblib's workers do, loads it once."""
    settings = Settings.from_environment()
    bundle = open_bundle(name_or_path, settings)
    return _loaded(bundle.folder, bundle.model_id, settings, device, cache)


@lru_cache(maxsize=4)
def _loaded(folder: Path, model_id: str, settings: Settings, device: str, cache: bool) -> Pipeline:
    return Pipeline(read_bundle(folder), settings, device=device, disk_cache=cache)


def _unpickled(folder: str, name: str, model_id: str, device: str, cache: bool) -> Pipeline:
    """On another machine the bundle lies elsewhere, and is found by its name."""
    pipeline = shared_pipeline(Path(folder) if Path(folder).is_dir() else name, device, cache)
    if pipeline.model_id != model_id:
        logger.warning("the model %s was %s when it was pickled, and is now %s", name, model_id, pipeline.model_id)
    return pipeline
