"""Whitens a training task as if its domain were new.

The head's own whitening was measured on the training sets, so it suits them better than it will suit a user's images. A
head that met only those would trust it too far.
"""

from collections.abc import Sequence

from handful_training.data.pool import Pool
from handful_training.parts.task import TaskTensors
from handful_training.similarity.points import ViewReader

FOLDS = 6


class HeldOutWhitening:
    """The sets' families are dealt into folds, and each fold has a whitening that was measured on the others."""

    def __init__(self, pools: Sequence[Pool], widths: Sequence[int]) -> None:
        distinct = {pool.name: pool for pool in pools}.values()
        families = sorted({family for pool in distinct for family in pool.families})
        self.readers: dict[str, ViewReader] = {}
        for fold in (set(families[start::FOLDS]) for start in range(min(FOLDS, len(families)))):
            if others := [pool for pool in distinct if not pool.families & fold]:
                reader = ViewReader(widths, embedding_size=1)
                reader.calibrate(pool.inputs[rows] for pool in others for rows in pool.classes)
                self.readers |= dict.fromkeys(fold, reader)

    def __call__(self, task: TaskTensors, pool: Pool) -> TaskTensors:
        """As views, which the head does not whiten again. With one family there is nothing to hold out."""
        if not (reader := self.readers.get(min(pool.families))):
            return task
        reader.to(task.support.device)
        return task._replace(support=reader(task.support), target=reader(task.target))
