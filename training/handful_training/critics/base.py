"""What goes on adapting after the support steps, on the unlabelled targets."""

from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple

from torch import Tensor

from handful_training.backbones.base import Backbone, Batch, Context
from handful_training.parts.component import Component, Layout, Section, Tensors
from handful_training.parts.task import Prediction


class Targets(NamedTuple, Generic[Context, Batch]):
    """The targets as a critic sees them: without their labels."""

    logits: Callable[[Tensors, int], Tensor]
    """[T, N] under some weights, after some number of critic steps."""
    batch: Batch
    context: Context
    summary: Tensor | None
    """From `Critic.summarise`."""


class Guess(NamedTuple):
    """Logits: [T, N] for the classes, and [T] for "none of these"."""

    classes: Tensor
    unknown: Tensor | None = None


class CriticSection(Section):
    """A critic supplies the defaults for a config's `[objective]` table and its `temperature`."""

    def usual_objective(self) -> dict[str, Any]:
        return {"kind": "targets"}

    def usual_temperature(self) -> float:
        return 1


class NoCriticConfig(CriticSection):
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

    def summarise(self, describe_support: Callable[[], Tensor], labels: Tensor) -> Tensor | None:
        """What to keep of the support. `describe_support` gives a vector for each image, and costs a pass."""
        return None

    def guesses(self, weights: Tensors, targets: Targets) -> list[Guess]:
        """Under `weights`, which the support steps gave, and after each of the critic's steps."""
        return [Guess(targets.logits(weights, 0))]

    def forward(self, weights: Tensors, targets: Targets) -> Prediction:
        guesses = self.guesses(weights, targets)
        return Prediction(guesses[0].classes, guesses[-1].classes, guesses[0].unknown, guesses[-1].unknown)
