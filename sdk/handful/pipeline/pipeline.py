"""From inputs that have been read to a result: sources, features, an adapted head, scores."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from handful.bundle import Bundle, open_bundle, read_bundle
from handful.bundle.words import reads_no_words, reads_words, shipped_words
from handful.core.errors import ModelError, TaskError
from handful.core.settings import Settings
from handful.core.threads import Progress, Watch, unwatched
from handful.encoders.given import GivenEncoder
from handful.encoders.image import ImageEncoder
from handful.encoders.shipped import shipped_encoders
from handful.encoders.text import TextEncoder
from handful.features.rows import EmbedderRecord, FeatureRow, width_of
from handful.heads import open_head
from handful.heads.base import Adapted, Head
from handful.heads.one_class import OneClassHead
from handful.heads.scores import Scores
from handful.heads.words import WordsHead, WordsState
from handful.inputs import Source, Support
from handful.inputs.text import TextSource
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
        self._asked_for, self._loaded = (str(device), disk_cache), self

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle names the bundle, and holds no weights."""
        return _unpickled, (str(self.bundle.folder), self.name, self.model_id, *self._asked_for)

    def suited_to(self, sources: Iterable[Source]) -> "Pipeline":
        """Behind the encoder of the features that come without their images, on the outputs that they all have.

        One encoder reads a whole task: accuracy falls if examples and targets were read at different sizes.
        """
        bare = (each for each in sources if each.content is None and not isinstance(each, TextSource))
        rows = (each.features for each in bare if each.features)
        records = list({id(row.embedder): row.embedder for row in rows if row.embedder}.values())
        if not records or not records[0].outputs or not (own := self._loaded.encoder.record):
            return self
        theirs, head = records[0], self._loaded.head
        encoder = self._loaded.encoder if own.is_like(theirs) else self._loaded._other_encoders.get(theirs.origin)
        if is_own_network := encoder is not None:
            assert encoder.record
            having = [encoder.record, *(record for record in records if record.is_like(theirs) and record.outputs)]
            outputs = tuple(output for output in head.outputs if all(record.has((output,)) for record in having))
        else:
            encoder, outputs = GivenEncoder(theirs, self.encoder.size, self.settings, self.device), theirs.outputs
        if not outputs or (encoder.record, outputs) == (self.encoder.record, self.head.outputs):
            return self
        if not (is_own_network and outputs == head.outputs):
            if (reading := head.reading(outputs, is_own_network=is_own_network)) is None:
                return self
            head = reading
        suited = object.__new__(Pipeline)
        vars(suited).update(vars(self), encoder=encoder, head=head)
        vars(suited).pop("_one_class_head", None)
        vars(suited).pop("_words_head", None)
        return suited

    def head_for(self, ways: int, *, words: bool = False) -> Head:
        """A head that can only compare classes leaves a support of one class to `OneClassHead`."""
        head = self.words_head() if words else self.head
        return self._one_class_head if ways < head.least_ways and head.outputs else head

    def head_of(self, adapted: Adapted) -> Head:
        return self.head_for(adapted.ways, words=isinstance(adapted.state, WordsState))

    @property
    def reads_words(self) -> bool:
        return reads_words(self.bundle)

    def text_encoder(self) -> TextEncoder:
        if not self.reads_words:
            raise reads_no_words(self.name)
        return self._loaded._text_encoder

    def words_head(self) -> WordsHead:
        if not self.reads_words:
            raise reads_no_words(self.name)
        if not shipped_words().suits(self.head.outputs):
            raise lacks_words(self.embedder_record().name, self.name)
        return self._words_head

    def embedder_record(self) -> EmbedderRecord:
        if self.encoder.record is None:
            raise TaskError(f"the model {self.name} has no trunk, and so no features: use the default model")
        return self.encoder.record if self is self._loaded else self.encoder.record.narrowed(self.head.outputs)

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
        with closing(self.encoder.rows(sources, outputs)) as rows:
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
        self, support: Support, progress: Progress = unwatched, timer: Timer = nullcontext, *, remember: bool = True
    ) -> tuple[np.ndarray, Adaptation]:
        """Also gives the support's features. `progress` is called during a long adaptation too, which it may stop.

        Without `remember`, a large support's adaptation is not kept for later calls.
        """
        head = self.head_for(len(support.classes), words=support.has_words)
        head.check_shape(support.class_numbers)
        watch = partial(progress, len(support.sources), len(support.sources))
        if (is_lone := support.has_words and len(support.classes) == 1) and support.classes_without_images:
            raise TaskError(
                f"the support has only the class {support.classes[0]!r}, and words can only tell classes apart: add"
                " another class or example images, or search for the words"
            )
        with timer("embed"):
            features = self.support_features(support.sources, progress)
            pile = self.pile_rows(support, watch)
        used = features
        if is_lone:
            logger.warning("the words are not used, since there is no other class to tell them from")
            used = features[[not isinstance(source, TextSource) for source in support.sources]]
            support = support.without_words()
        with timer("adapt"):
            return features, adapt_once(head, support, used, pile, watch, remember=remember)

    def support_features(self, sources: Sequence[Source], progress: Progress = unwatched) -> np.ndarray:
        """The words come first, so that a fault in them is found before the wait for the images."""
        texts = {}
        for place, source in enumerate(sources):
            if isinstance(source, TextSource):
                texts[place] = self.words_head().row_of(self.text_encoder().vector_of(source))
                progress(len(texts), len(sources))
        if not texts:
            return self.encoder.embed(sources, progress, self.head.outputs)
        features = np.empty((len(sources), width_of(self.head.outputs)), np.float32)
        features[list(texts)] = list(texts.values())
        if places := [place for place in range(len(sources)) if place not in texts]:
            images = [sources[place] for place in places]
            features[places] = self.encoder.embed(
                images, lambda done, _: progress(len(texts) + done, len(sources)), self.head.outputs
            )
        return features

    def pile_rows(self, support: Support, watch: Watch = unwatched) -> list[FeatureRow]:
        """A classifier keeps its pile as features alone, which a model with another encoder has to do without."""
        rows, outputs = [], self.head.outputs
        kept = next((each.features.embedder for each in support.pile if each.features), None)
        if kept and not ((own := self.encoder.record) and own.is_like(kept) and kept.has(outputs)):
            logger.warning(
                "the pile's features are of the embedder %s, so they are not used: give its images", kept.name
            )
            return []
        with closing(self.encoder.rows(support.pile, outputs)) as outcomes:
            for row in outcomes:
                if isinstance(row, TaskError):
                    raise row
                rows.append(row.select(outputs))
                watch()
        return rows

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
        head = self.head_of(adapted)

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
    def _other_encoders(self) -> dict[str | None, ImageEncoder]:
        """By origin: the same network at other sizes."""
        own, (device, disk_cache) = self.bundle.manifest.trunk, self._asked_for
        encoders = (
            ImageEncoder(folder, trunk, size, self.settings, device=device, disk_cache=disk_cache)
            for folder, trunk, size in sorted(shipped_encoders(), key=lambda each: len(each[1].outputs))
            if own and own.source == trunk.source
        )
        return {encoder.record.origin: encoder for encoder in encoders if encoder.record}

    @cached_property
    def _one_class_head(self) -> Head:
        return OneClassHead(self.bundle, self.device, self.settings, self.head.outputs)

    @cached_property
    def _words_head(self) -> WordsHead:
        return WordsHead(self.head, shipped_words())

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        return TextEncoder(shipped_words(), self.settings, disk_cache=self._asked_for[1])


def lacks_words(embedder: str, model: str) -> TaskError:
    return TaskError(f"features of the embedder {embedder} cannot be matched with words: embed the images with {model}")


def shared_pipeline(name_or_path: str | os.PathLike[str], device: str, cache: bool) -> Pipeline:
    """A process that asks again and again, as joblib's workers do, loads it once."""
    settings = Settings.from_environment()
    bundle = open_bundle(name_or_path, settings)
    return _load_once(bundle.folder, bundle.model_id, settings, device, cache)


@lru_cache(maxsize=4)
def _load_once(folder: Path, model_id: str, settings: Settings, device: str, cache: bool) -> Pipeline:
    return Pipeline(read_bundle(folder), settings, device=device, disk_cache=cache)


def _unpickled(folder: str, name: str, model_id: str, device: str, cache: bool) -> Pipeline:
    """On another machine the bundle lies elsewhere, and is found by its name."""
    pipeline = shared_pipeline(Path(folder) if Path(folder).is_dir() else name, device, cache)
    if pipeline.model_id != model_id:
        logger.warning("the model %s was %s when it was pickled, and is now %s", name, model_id, pipeline.model_id)
    return pipeline
