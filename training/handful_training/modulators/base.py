"""What reads the support as a whole, and tunes the backbone to the task before the first step."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.parts.component import Component, Layout, Section
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import TaskTensors


class Support(NamedTuple):
    inputs: Tensor
    """Standardised by the backbone, but not encoded."""
    labels: Tensor
    noise: Tensor | None = None
    """The modulator's share of a training task's."""


class NoModulatorConfig(Section):
    kind: Literal["none"] = "none"

    def build(self, layout: Layout, backbone: Backbone) -> "Modulator":
        return Modulator()


class Modulator(Component):
    """As it stands, this leaves the backbone alone."""

    def forward(self, support: Support) -> Modulation:
        return Modulation()

    def loss_scale(self, task: TaskTensors) -> float:
        """The weight of the targets' loss beside the penalty."""
        return 1.0

    def after_update(self, supports: Iterable[Support]) -> None:
        """Move whatever is not learned by gradient. This is the one method that may change the modulator."""
