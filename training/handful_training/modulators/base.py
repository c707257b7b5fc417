"""The part that reads the whole support, and tunes the backbone to the task before the first step."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import torch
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
    """The modulator's share of a training task's random numbers."""


class ModulatorSection(Section):
    @abstractmethod
    def build(self, layout: Layout, backbone: Backbone) -> "Modulator": ...


class NoModulatorConfig(ModulatorSection):
    kind: Literal["none"] = "none"

    def build(self, layout: Layout, backbone: Backbone) -> "Modulator":
        return Modulator()


class Modulator(Component):
    """The base class leaves the backbone unchanged."""

    def forward(self, support: Support) -> Modulation:
        return Modulation()

    def loss_scale(self, task: TaskTensors) -> float:
        """The weight of the targets' loss beside the auxiliary loss."""
        return 1.0

    def after_update(self, supports: Iterable[Support]) -> None:
        """Move whatever is not learned by gradient. This is the one method that may change the modulator."""

    def graph_nodes(self) -> Tensor | None:
        """The nodes of its knowledge graph, if it has one."""
        return None


def over_tasks(measure: Callable[[Tensor, Tensor], tuple[Tensor, ...]], supports: Iterable[Support]) -> list[Tensor]:
    """Each of the measures of each support's inputs and labels, stacked. Supports of one shape take one pass."""
    inputs, labels, _ = zip(*supports, strict=True)
    if len({each.shape for each in labels}) == 1:
        return list(torch.func.vmap(measure)(torch.stack(inputs), torch.stack(labels)))
    return [torch.stack(each) for each in zip(*map(measure, inputs, labels), strict=True)]
