"""The one inner loop. An update rule says only how large its steps are and how it is meta-trained."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from handful_training.parts.component import Component, Section, Shapes, Tensors
from handful_training.parts.task import Stage

StepLoss = Callable[[Tensors, int], Tensor]
Rates = Tensors | dict[str, float]


class InnerSection(Section):
    """It also has `steps`, the same number as its loop's in training."""

    @abstractmethod
    def build(self, adapted: Shapes) -> "InnerLoop": ...


class InnerLoop(Component):
    """The base class takes no step."""

    steps = 0

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        """The size of this step for each weight."""
        raise NotImplementedError

    def second_order(self, stage: Stage) -> bool:
        """Whether the meta-gradient passes through the inner gradients."""
        return True

    def step_importance(self, stage: Stage) -> list[float]:
        """The outer loss's share for the targets after each step."""
        return [0.0] * (self.steps - 1) + [1.0]

    def forward(self, weights: Tensors, loss: StepLoss, second_order: bool, noise: Tensor | None) -> list[Tensors]:
        """Descend `loss(weights, step)`, and return the weights at the start and after each step."""
        path = [weights]
        for step in range(self.steps):
            gradients = torch.func.grad(loss)(weights, step)
            if not second_order:
                gradients = {name: gradient.detach() for name, gradient in gradients.items()}
            weights = descend(weights, gradients, self.rates(step, noise))
            path.append(weights)
        return path


def descend(weights: Tensors, gradients: Tensors, rates: Rates) -> Tensors:
    return {name: weight - rates[name] * gradients[name] for name, weight in weights.items()}


class LearnedRates(nn.ParameterDict):
    """A meta-learned, unconstrained rate for each weight at each step."""

    def __init__(self, adapted: Shapes, steps: int, rate: float) -> None:
        super().__init__([(name, torch.full((steps,), rate)) for name in adapted])

    def at(self, step: int) -> Tensors:
        return {name: rates[step] for name, rates in self.items()}
