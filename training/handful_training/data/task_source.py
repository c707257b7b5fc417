"""Tasks by number. Each follows from its seed alone, so any process can draw any of them, at any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
import torch

from handful.core.records import TrunkOutput
from handful_training.data.any_shape import AnyShapeTasks
from handful_training.data.blending import blend
from handful_training.data.episodes import NO_CLASS, QUARTER_TURNS, Episode, Rows
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.pool import Pool
from handful_training.data.wide import WideTasks
from handful_training.data.wide_source import WideSource
from handful_training.parts.task import TaskTensors

TRAINING_STREAM, VALIDATION_STREAM = 0, 1


@dataclass(frozen=True)
class TaskSource:
    """A task lies on the device of its pool."""

    sampler: FixedTasks | AnyShapeTasks | WideTasks
    pools: Sequence[Pool]
    blend_share: float = 0
    views: int = 1
    noise_size: int = 0
    with_class_ids: bool = False
    outputs: Sequence[TrunkOutput] = ()

    @property
    def classes(self) -> int:
        """How many `class_ids` there are. Each rotation of a class counts as a class."""
        return self._classes_before(None) * (QUARTER_TURNS if self.sampler.rotate else 1)

    def for_training(self, seed: int, update: int, number: int) -> TaskTensors:
        rng = np.random.default_rng([seed, TRAINING_STREAM, update, number])
        task = self._wide.draw(rng) if self._wide else self._from_one_pool(rng)
        return task._replace(noise=torch.from_numpy(rng.random(self.noise_size, np.float32)).to(task.support.device))

    def for_validation(self, number: int) -> TaskTensors:
        """The pools take turns. The tasks are the same for every epoch and every seed."""
        pool = self.pools[number % len(self.pools)]
        rng = np.random.default_rng([0, VALIDATION_STREAM, number])
        return pool.task(self.sampler.draw(pool.classes, rng, training=False))

    @cached_property
    def _wide(self) -> WideSource | None:
        return WideSource(self.sampler, self.pools, self.outputs) if isinstance(self.sampler, WideTasks) else None

    def _from_one_pool(self, rng: np.random.Generator) -> TaskTensors:
        pool = self._any_pool(rng)
        episode = self.sampler.draw(pool.classes, rng, training=True)
        task = pool.task(episode)
        # In a blend, strangers could not be told from the rest, and `unknown` would learn to give up.
        if NO_CLASS not in episode.target_labels and rng.random() < self.blend_share:
            task = blend(task, self._any_pool(rng), self.views, rng)
        if self.with_class_ids:
            task = task._replace(class_ids=torch.from_numpy(self._class_ids(pool, episode)).to(pool.inputs.device))
        return task

    def _class_ids(self, pool: Pool, episode: Episode) -> Rows:
        numbers = self._classes_before(pool) + pool.class_of_row[np.concatenate([episode.support, episode.target])]
        if episode.quarter_turns is None:
            return numbers
        labels = np.concatenate([episode.support_labels, episode.target_labels])
        return QUARTER_TURNS * numbers + episode.quarter_turns[labels]

    def _classes_before(self, pool: Pool | None) -> int:
        """A pool that is drawn more often than others is listed several times, and counts once."""
        earlier = takewhile(lambda other: other is not pool, self.pools)
        return sum({other.name: len(other.classes) for other in earlier}.values())

    def _any_pool(self, rng: np.random.Generator) -> Pool:
        return self.pools[int(rng.integers(len(self.pools)))]
