"""A look inside a learner as it answers the evaluation's tasks: its encodings, its gates and its critic's steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from handful_training.data.episodes import Episode, Mix, episodes
from handful_training.data.pool import Pool
from handful_training.evaluation.conditioning import Conditioning, accuracy_under, measure_conditioning
from handful_training.evaluation.protocols import TidyProtocol
from handful_training.model.learner import Learner
from handful_training.parts.task import TaskTensors, target_accuracy

MAX_TASKS = 100
"""How many tasks are inspected, at most, for each set and condition."""


@dataclass(frozen=True)
class Inspection:
    learner: Learner
    pools: Sequence[Pool]
    protocol: TidyProtocol

    @property
    def sets(self) -> list[str]:
        return [pool.name for pool in self.pools]

    @property
    def tasks(self) -> int:
        return min(self.protocol.tasks, MAX_TASKS)

    @torch.no_grad()
    def by_step(self, shots: int, mix: Mix) -> np.ndarray:
        """The mean accuracy in %, before the critic and after each of its steps."""
        tasks = (pool.task(episode) for pool in self.pools for episode in self._episodes(pool, shots, mix))
        return 100 * torch.stack(list(map(self._accuracy_by_step, tasks))).mean(0).numpy()

    def conditioning(self) -> Conditioning | None:
        tasks = (pool.task(episode) for pool in self.pools for episode in self._first_episodes(pool))
        return measure_conditioning(self.learner, tasks, np.arange(len(self.pools)).repeat(self.tasks).tolist())

    @torch.no_grad()
    def swap_cost(self) -> np.ndarray:
        """Points lost [sets, tasks] when a task takes the gates of one from another set. The donor set rotates."""
        drawn = [self._first_episodes(pool) for pool in self.pools]
        cost = np.empty((len(drawn), self.tasks))
        for number, place in np.ndindex(cost.shape):
            other = (number + 1 + place % (len(drawn) - 1)) % len(drawn)
            task, donor = (self.pools[each].task(drawn[each][place]) for each in (number, other))
            cost[number, place] = accuracy_under(self.learner, task, task) - accuracy_under(self.learner, task, donor)
        return 100 * cost

    def _episodes(self, pool: Pool, shots: int, mix: Mix) -> Iterator[Episode]:
        ways, targets, seed = self.protocol.ways, self.protocol.targets, self.protocol.seed
        return episodes(pool.classes, shots, mix, ways=ways, targets=targets, count=self.tasks, seed=seed)

    def _first_episodes(self, pool: Pool) -> list[Episode]:
        return list(self._episodes(pool, self.protocol.shots[0], self.protocol.mixes[0]))

    def _accuracy_by_step(self, task: TaskTensors) -> Tensor:
        state = self.learner.adapt(task.support, task.support_labels)
        logits_by_step = self.learner.critic.logits_by_step(*self.learner.critic_inputs(state, task.target))
        return torch.stack([target_accuracy(logits.classes, task) for logits in logits_by_step])
