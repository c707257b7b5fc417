"""The part of a learner that only training uses. A bundle holds nothing of it."""

from typing import TYPE_CHECKING

from torch import Tensor

from handful_training.parts.component import Component, Tensors
from handful_training.parts.task import Stage, TaskTensors

if TYPE_CHECKING:
    from handful_training.model.learner import Learner


class Objective(Component):
    most_classes: int | None = None
    """How many training classes it can tell apart, if it reads a task's `identities`."""

    def forward(self, learner: "Learner", task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        """The outer loss of one task, and figures to log, of which `accuracy` is one."""
        raise NotImplementedError
