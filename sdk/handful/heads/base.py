"""What every head does. A kind of head supplies `fit` for a support, and `score` for one pass over targets."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from handful.bundle import Bundle
from handful.core.errors import LimitError, ModelError, TaskError
from handful.core.records import TrunkOutput
from handful.core.settings import Settings
from handful.core.threads import Watch, unwatched
from handful.features.rows import FeatureRow, HeldRow, row_digest
from handful.heads.pile import Pile
from handful.heads.scores import Scores
from handful.onnx.device import Device

if TYPE_CHECKING:
    from onnx import ModelProto

logger = logging.getLogger(__name__)

DOUBTFUL_ABOVE = 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    state: Any
    """Whatever `score` needs of the support."""
    nbytes: int
    doubt: np.ndarray | None = None
    """[S]: the probability that each example is mislabelled."""


@dataclass(frozen=True, eq=False)
class Adapted:
    """What a support makes of a head. The head itself never changes."""

    ways: int
    state: Any
    nbytes: int
    doubtful: list[int]
    """The support rows that look mislabelled, the most doubtful first."""
    known: dict[bytes, int]
    """The class of each support row's digest, unless its copies disagree."""
    example: FeatureRow
    """Scoring it gives the shapes of an answer for no targets."""


class Head(ABC):
    """Thread-safe."""

    least_ways: ClassVar[int] = 2
    most_ways: ClassVar[int | None] = None
    rows_at_once: ClassVar[int | None] = None
    """Where features are too large to keep a pile's: it is then scored in parts, and `revise` sees the whole."""

    def __init__(self, bundle: Bundle, device: Device, settings: Settings, outputs: tuple[TrunkOutput, ...]) -> None:
        self.bundle, self.manifest, self.device, self.settings = bundle, bundle.manifest, device, settings
        self.outputs = outputs
        """The encoder's outputs that it reads, in the order of its columns. Empty if it reads pixels."""

    @abstractmethod
    def fit(self, features: np.ndarray, class_numbers: Sequence[int], digests: list[bytes], watch: Watch) -> Fit:
        """`features` is [S, D], and `digests` tell which rows are copies."""

    @abstractmethod
    def score(self, adapted: Adapted, features: np.ndarray, transductive: bool, watch: Watch) -> Scores:
        """`features` is [T, D], and no row is there twice."""

    def revise(self, adapted: Adapted, scores: Scores, watch: Watch = unwatched) -> Scores:
        """A transductive step on the scores of the whole pile."""
        return scores

    def reading(self, outputs: tuple[TrunkOutput, ...], *, is_own_network: bool) -> Self | None:
        """The same head on some of its outputs, or on another network's. None if it cannot read them."""
        return None

    def with_pile(self, adapted: Adapted, rows: Sequence[FeatureRow], watch: Watch) -> Adapted:
        """With what it learns from these unlabelled images too."""
        logger.warning("the pile is not used: that takes two or more classes, and default, fast or accurate")
        return adapted

    def as_onnx(self, adapted: Adapted) -> tuple["ModelProto", dict[str, np.ndarray]]:
        """A graph from `target` to `before` and perhaps `unknown_before`, and the values of its other inputs."""
        raise TaskError(f"the model {self.bundle.name} cannot be exported: use the default model")

    def prepare(self) -> None:  # noqa: B027
        """Build now what a later call would build into the cache."""

    def check_shape(self, class_numbers: Sequence[int]) -> None:
        """Refuse a support that the model is not built for."""
        accepts, name = self.manifest.accepts, self.bundle.name
        shots = Counter(class_numbers).values()
        if (most := accepts.most_examples) and len(class_numbers) > most:
            raise LimitError(
                f"the support has {len(class_numbers):,} images, and the model {name} takes up to {most:,}:"
                " choose fewer"
            )
        if accepts.ways not in (None, len(shots)):
            needs = f"exactly {accepts.ways} classes, and the support has {len(shots)}"
        elif odd := [count for count in shots if accepts.shots not in (None, count)]:
            needs = f"exactly {accepts.shots} of each class's images, and one class has {odd[0]}"
        elif len(shots) < self.least_ways:
            raise TaskError(f"the model {name} needs two or more classes: the default model takes one too")
        elif len(shots) > (self.most_ways or len(shots)):
            needs = f"at most {self.most_ways} of the support's {len(shots)} classes"
        else:
            return
        raise TaskError(f"the model {name} takes {needs}: the default model takes any number")

    def adapt(self, features: np.ndarray, class_numbers: Sequence[int], watch: Watch = unwatched) -> Adapted:
        """`features` is [S, ...], with the columns of `outputs`. `class_numbers` holds each of 0 to N - 1."""
        self.check_shape(class_numbers)
        digests = [row_digest(row) for row in features]
        fit = self.fit(features, class_numbers, digests, watch)
        known = dict(zip(digests, class_numbers, strict=True))
        disputed = {digest for digest, number in zip(digests, class_numbers, strict=True) if known[digest] != number}
        # One image cannot be in two classes.
        doubt = np.where([digest in disputed for digest in digests], 1, 0 if fit.doubt is None else fit.doubt)
        return Adapted(
            ways=int(max(class_numbers)) + 1,
            state=fit.state,
            nbytes=fit.nbytes + features[0].nbytes,
            doubtful=[int(row) for row in np.argsort(-doubt, kind="stable") if doubt[row] > DOUBTFUL_ABOVE],
            known={digest: number for digest, number in known.items() if digest not in disputed},
            example=HeldRow(features[0].copy(), None),
        )

    def predict(
        self,
        adapted: Adapted,
        targets: np.ndarray | Sequence[FeatureRow],
        *,
        transductive: bool = True,
        watch: Watch = unwatched,
    ) -> Scores:
        """`targets` is [T, ...], or rows that may lie on disk. Without `transductive`, each is scored alone."""
        rows = [HeldRow(row, None) for row in targets] if isinstance(targets, np.ndarray) else targets
        scores = self.predict_part(adapted, rows, transductive=transductive, watch=watch)
        return self.revise(adapted, scores, watch) if transductive else scores

    def predict_part(
        self, adapted: Adapted, rows: Sequence[FeatureRow], *, transductive: bool, watch: Watch = unwatched
    ) -> Scores:
        """`predict` without `revise`."""
        pile = Pile([row.select(self.outputs) for row in rows] or [adapted.example])
        columns: dict[str, np.ndarray] = {}
        for places, scores in self.scored_passes(adapted, pile, transductive, watch):
            for name, values in scores.columns().items():
                if name not in columns:
                    columns[name] = np.zeros((len(pile.places), *values.shape[1:]), values.dtype)
                columns[name][places] = self.finite(values)
            watch()
        whole = replace(scores, **columns)
        for digest in adapted.known.keys() & pile.place_of.keys():
            whole.make_certain(pile.place_of[digest], adapted.known[digest])
        return whole.at(pile.places[: len(rows)])

    def scored_passes(
        self, adapted: Adapted, pile: Pile, transductive: bool, watch: Watch
    ) -> Iterator[tuple[list[int], Scores]]:
        for places, features in pile.passes(self.manifest.accepts.targets_per_pass):
            yield places, self.score(adapted, features, transductive, watch)

    def finite(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ModelError(f"the model {self.bundle.name} gave no finite answer for this task")
        return values
