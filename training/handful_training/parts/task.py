"""A few-shot task, and a learner's answer to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class TaskTensors(NamedTuple):
    """S support images of N classes, and T targets. A tuple, so that `torch.func.vmap` can map over stacked tasks.

    Images are uint8 pixels [n, size, size, 3], or a frozen trunk's float32 features [n, D].
    """

    support: Tensor
    support_labels: Tensor
    """One-hot float [S, N]."""
    target: Tensor
    target_labels: Tensor
    """Long [T], with -1 for an image from no class."""
    mislabelled: Tensor
    """Bool [S]: the support images that were given a wrong label."""
    noise: Tensor = torch.empty(0)
    """Uniform numbers for dropout and the like. Coming with the task, they are the same in any process and batch."""
    class_ids: Tensor = torch.empty(0)
    """Long [S + T], where the objective asks for it: each image's class, numbered across the training sets."""

    def to(self, device: torch.device) -> "TaskTensors":
        return TaskTensors(*(part.to(device, non_blocking=device.type == "cuda") for part in self))


class Prediction(NamedTuple):
    """Logits: [T, N] for the classes before and after the critic, and [T] for "none of these"."""

    before: Tensor
    after: Tensor
    unknown_before: Tensor | None = None
    unknown: Tensor | None = None
    influence: Tensor | None = None
    """[T, S], not logits: how much each support image counts for each target."""
    maps: Tensor | None = None
    """[T, rows, columns], not logits: above 1 where a target is suspect."""
    summaries: Tensor | None = None
    """[T, K]: what `reconsider` needs to know of each target."""
    kept: dict[str, Tensor] | None = None
    """What `recall` needs, to answer new images as if they had been in this pile."""


class AnomalyOutputs(NamedTuple):
    """What a backbone that looks for flaws adds to a `Prediction`."""

    unknown: Tensor
    maps: Tensor
    summaries: Tensor


class PileRevision(NamedTuple):
    """The logits after `reconsider`, and the factor [T] on each target's map."""

    after: Tensor
    unknown: Tensor
    map_gains: Tensor


class Stage(NamedTuple):
    """How far training has come. `epoch` counts from 0."""

    epoch: int
    epochs: int


def stack(tasks: Sequence[TaskTensors]) -> TaskTensors:
    return TaskTensors(*map(torch.stack, zip(*tasks, strict=True)))


def unstack(tasks: TaskTensors) -> list[TaskTensors]:
    return [TaskTensors(*task) for task in zip(*tasks, strict=True)]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over one-hot `labels` [n, N]."""
    return -(labels * logits.log_softmax(-1)).sum(-1).mean()


def target_truth(task: TaskTensors) -> Tensor:
    """Bool [T, N]. An image from no class has a row of False."""
    return task.target_labels[:, None] == torch.arange(task.support_labels.shape[-1], device=task.target_labels.device)


def target_loss(logits: Tensor, task: TaskTensors) -> Tensor:
    """The mean cross-entropy of the targets that belong to a class."""
    truth = task.target_labels[:, None] == torch.arange(logits.shape[-1], device=logits.device)
    return -(truth * logits.log_softmax(-1)).sum() / truth.sum().clamp(min=1)


def target_accuracy(logits: Tensor, task: TaskTensors) -> Tensor:
    """The share labelled rightly of the targets that belong to a class."""
    return (logits.argmax(-1) == task.target_labels).sum() / (task.target_labels >= 0).sum().clamp(min=1)


def class_means(rows: Tensor, labels: Tensor) -> Tensor:
    """Average `rows` [S, D] within each class of one-hot `labels` [S, N], giving [N, D]."""
    return (labels / labels.sum(0).clamp(min=1)).T @ rows


def sorted_places(labels: Tensor) -> Tensor:
    """The index [S] that each support image would have after a stable sort by class."""
    counts = labels.sum(0)
    return (labels * (counts.cumsum(0) - counts + labels.cumsum(0) - 1)).sum(1)
