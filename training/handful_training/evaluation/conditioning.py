"""How far a modulator tells tasks apart. One that gives every task the same gates has become plain MAML."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.model.learner import Learner
from handful_training.parts.task import TaskTensors, class_means, target_accuracy

MIN_SIZE = 1e-12


class Conditioning(NamedTuple):
    """A row for each task."""

    encodings: Tensor
    gates: Tensor
    sets: Tensor
    """The number of the set that it came from."""

    def measures(self) -> dict[str, float]:
        deviation = (self.encodings - self.encodings.mean(0)).norm() / (self.encodings.norm() + MIN_SIZE)
        measures = {"encoding_spread": deviation.item(), "gate_spread": self.gates.std(0).mean().item()}
        return measures | ({"set_accuracy": self.set_accuracy()} if self.sets.any() else {})

    def set_accuracy(self) -> float:
        """How often an encoding is nearest to its own set's centroid, which is taken from the other tasks."""
        members = torch.nn.functional.one_hot(self.sets).to(self.encodings.dtype)
        distances = torch.cdist(self.encodings, class_means(self.encodings, members))
        counts = members.sum(0)
        # Leaving a task out moves its centroid straight away from it.
        distances = torch.where(members > 0, distances * counts / (counts - 1), distances).nan_to_num(torch.inf)
        return (distances.argmin(1) == self.sets).float().mean().item()


@torch.no_grad()
def measure_conditioning(learner: Learner, tasks: Iterable[TaskTensors], sets: Sequence[int]) -> Conditioning | None:
    """Each task's encoding and gates, or None for a learner without a modulator."""
    encodings, gates = [], []
    for task in tasks:
        modulation = learner.modulate(task.support, task.support_labels)
        if modulation.encoding is None:
            return None
        encodings.append(modulation.encoding)
        gates.append(modulation.flattened())
    return Conditioning(torch.stack(encodings).cpu(), torch.stack(gates).cpu(), torch.tensor(sets))


def accuracy_under(learner: Learner, task: TaskTensors, donor: TaskTensors) -> Tensor:
    """A task's accuracy when the modulator reads the donor's support."""
    state = learner.adapt(task.support, task.support_labels, learner.modulate(donor.support, donor.support_labels))
    return target_accuracy(learner.predict(state, task.target).after, task)


def node_distance(nodes: Tensor) -> float:
    """The mean distance between a knowledge graph's nodes, divided by their mean length."""
    return (torch.pdist(nodes).mean() / (nodes.norm(dim=1).mean() + MIN_SIZE)).item()
