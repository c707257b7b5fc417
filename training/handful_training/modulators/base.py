"""What reads the support as a whole, and tunes the backbone to the task before the first step."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.parts.component import Component, Layout, Section, Tensors
from handful_training.parts.task import TaskTensors


class Modulation(NamedTuple):
    tensors: Tensors
    """For `Backbone.start`."""
    penalty: Tensor | float = 0.0
    """The modulator's own, weighted term of the outer loss."""


class NoModulatorConfig(Section):
    kind: Literal["none"] = "none"

    def build(self, layout: Layout, backbone: Backbone) -> "Modulator":
        return Modulator()


class Modulator(Component):
    """As it stands, this leaves the backbone alone."""

    def forward(self, support: Tensor, labels: Tensor) -> Modulation:
        """`support` is the learner's input, not the backbone's encoding of it."""
        return Modulation({})

    def loss_scale(self, task: TaskTensors) -> float:
        """The weight of the targets' loss beside the penalty."""
        return 1.0

    def after_update(self, tasks: Sequence[TaskTensors]) -> None:
        """Move whatever is not learned by gradient. This is the one method that may change the modulator."""
