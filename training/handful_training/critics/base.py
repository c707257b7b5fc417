"""What goes on adapting after the support steps, on the unlabelled targets."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.parts.component import Component, Layout, Section, Tensors
from handful_training.parts.task import Prediction, Stage, TaskTensors, target_loss


class Targets(NamedTuple):
    """The targets as a critic sees them: without their labels."""

    logits: Callable[[Tensors, int], Tensor]
    """[T, N] under some weights, after some number of critic steps."""
    batch: Tensors
    """From `Backbone.prepare`."""
    context: Tensors
    """From `Backbone.start` and `Critic.summarise`."""


class NoCriticConfig(Section):
    kind: Literal["none"] = "none"

    @property
    def steps(self) -> int:
        return 0

    def build(self, layout: Layout, backbone: Backbone) -> "Critic":
        return Critic()


class Critic(Component):
    """As it stands, this takes no step."""

    steps = 0
    gives_unknown = False

    def summarise(self, describe_support: Callable[[], Tensor], labels: Tensor) -> Tensors:
        """What to add to the context. `describe_support` gives a vector for each support image, and costs a pass."""
        return {}

    def forward(self, weights: Tensors, targets: Targets) -> Prediction:
        """Take the critic's steps from `weights`, which the support steps gave."""
        logits = targets.logits(weights, 0)
        return Prediction(logits, logits)

    def outer_loss(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        return target_loss(prediction.after, task)
