"""The part that continues adapting after the support steps, on the unlabelled targets."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple

from torch import Tensor

from handful_training.backbones.base import Backbone, Batch, Context
from handful_training.parts.component import Component, Layout, Section, Tensors
from handful_training.parts.task import Prediction


class UnlabelledTargets(NamedTuple, Generic[Context, Batch]):
    """The targets as a critic sees them: without their labels."""

    logits: Callable[[Tensors, int], Tensor]
    """[T, N] under some weights, after some number of critic steps."""
    batch: Batch
    context: Context
    task_embedding: Tensor | None
    """From `Critic.embed_task`."""


class StepLogits(NamedTuple):
    """Logits: [T, N] for the classes, and [T] for "none of these"."""

    classes: Tensor
    unknown: Tensor | None = None


class CriticSection(Section):
    """A critic supplies the defaults for a config's `[objective]` table and its `temperature`.

    It also has `steps`, the same number as its critic's.
    """

    @abstractmethod
    def build(self, layout: Layout, backbone: Backbone) -> "Critic": ...

    def default_objective(self) -> dict[str, Any]:
        return {"kind": "targets"}

    def default_temperature(self) -> float:
        return 1


class NoCriticConfig(CriticSection):
    kind: Literal["none"] = "none"

    @property
    def steps(self) -> int:
        return 0

    def build(self, layout: Layout, backbone: Backbone) -> "Critic":
        return Critic()


class Critic(Component):
    """The base class takes no step."""

    steps = 0
    gives_unknown = False
    keeps_pile = False
    """Whether it gives `Prediction.kept`, and implements `recall`."""

    def embed_task(self, describe_support: Callable[[], Tensor], labels: Tensor) -> Tensor | None:
        """The task embedding, if it uses one. `describe_support` gives a vector for each image, and costs a pass."""
        return None

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets) -> list[StepLogits]:
        """The logits under `weights`, which the support steps gave, and after each critic step."""
        return [StepLogits(targets.logits(weights, 0))]

    def recall(self, kept: Tensors, targets: UnlabelledTargets) -> Prediction:
        """Answer images that the pile did not hold. None affects another's answer."""
        raise NotImplementedError

    def forward(self, weights: Tensors, targets: UnlabelledTargets) -> Prediction:
        steps = self.logits_by_step(weights, targets)
        first, last = steps[0], steps[-1]
        return Prediction(first.classes, last.classes, first.unknown, last.unknown)
