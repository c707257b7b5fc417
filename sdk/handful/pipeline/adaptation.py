"""A support set that a model has adapted to. A large one is adapted to once, however many calls bring it."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from handful.core.shared_memory import shared_memory
from handful.core.threads import Watch
from handful.features.rows import FeatureRow
from handful.heads.base import Adapted, Head
from handful.heads.nearest import NOBODY
from handful.heads.scores import Scores
from handful.inputs import Label, Source, Support
from handful.inputs.support import NONE_OF_THESE
from handful.onnx.device import gpu_number
from handful.result import Result

logger = logging.getLogger(__name__)

REMEMBERED_FROM = 100
"""A smaller support takes hardly longer to adapt to than to recognise."""

_size_of = attrgetter("nbytes")


@dataclass(frozen=True, eq=False)
class Adaptation:
    """It holds no image."""

    model: str
    model_id: str
    classes: list[Label]
    names: list[str]
    adapted: Adapted
    pile: Sequence[FeatureRow] = ()

    @property
    def doubtful_support(self) -> list[str]:
        return [self.names[row] for row in self.adapted.doubtful]

    @property
    def real_classes(self) -> list[Label]:
        return [label for label in self.classes if label != NONE_OF_THESE]

    def result(self, scores: Scores, targets: Sequence[Source], row_errors: list[str | None]) -> Result:
        """`scores` has a row for each target without an error."""

        def with_skipped_rows(values: np.ndarray, dtype: type = float) -> np.ndarray:
            spread: np.ndarray = np.full((len(targets), *values.shape[1:]), np.nan, dtype)
            spread[[error is None for error in row_errors]] = values
            return spread

        if NONE_OF_THESE in self.classes:
            scores = scores.without(self.classes.index(NONE_OF_THESE))
        classes = self.real_classes
        first_choices = iter(scores.before.argmax(axis=1).tolist())
        nearest = ([self.names[row] for row in rows.tolist() if row != NOBODY] for rows in scores.nearest)
        return Result(
            model=self.model,
            model_id=self.model_id,
            classes=classes,
            names=[target.name for target in targets],
            probabilities=with_skipped_rows(scores.after),
            unknown=None if scores.unknown is None else with_skipped_rows(scores.unknown),
            labels_before_critic=[None if error else classes[next(first_choices)] for error in row_errors],
            doubtful_support=self.doubtful_support,
            nearest=[[] if error else next(nearest) for error in row_errors],
            maps=None if scores.maps is None else with_skipped_rows(scores.maps, np.float32),
            row_errors=row_errors,
            sources=targets,
        )


def adapt_once(
    head: Head, support: Support, features: np.ndarray, pile: list[FeatureRow], watch: Watch, *, remember: bool = True
) -> Adaptation:
    """If `watch` stops the call that is adapting, one that was waiting for it takes over."""

    def adapt() -> Adapted:
        adapted = head.adapt(features, support.class_numbers, watch)
        return head.with_pile(adapted, pile, watch) if pile else adapted

    if len(support.classes) == 1 and (features == features[0]).all():
        logger.warning("one example cannot show how its class varies, so unknown only ranks the targets: add more")
    if not remember or len(features) + len(pile) < REMEMBERED_FROM:
        adapted = adapt()
    else:
        # The key is made of the values themselves, so no caller can pass one support off as another.
        digest = hashlib.sha256(features.data).digest(), *(row.digest() for row in pile)
        key = (head.bundle.model_id, type(head), head.outputs, gpu_number(head.device), digest, *support.class_numbers)
        memory = shared_memory(head.settings.adapted_cache_mib, _size_of)
        with memory.turn(key, watch):
            if (adapted := memory.get(key)) is None:
                memory.put(key, adapted := adapt())
    names = [source.name for source in support.sources]
    return Adaptation(head.bundle.name, head.bundle.model_id, list(support.classes), names, adapted, pile)
