"""MAML (Finn et al. 2017): plain gradient steps at one fixed rate."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from handful_training.inner.base import InnerLoop, InnerSection, Rates
from handful_training.parts.component import Shapes
from handful_training.parts.task import Stage


class MamlConfig(InnerSection):
    kind: Literal["maml"] = "maml"
    steps: PositiveInt = 5
    test_steps: PositiveInt | None = None
    """The steps outside training, if they differ."""
    rate: PositiveFloat = 0.01
    first_order: bool = False

    def build(self, adapted: Shapes) -> "Maml":
        return Maml(self, adapted)


class Maml(InnerLoop):
    def __init__(self, config: MamlConfig, adapted: Shapes) -> None:
        super().__init__()
        self.config = config
        self.steps = config.steps
        self.fixed_rates = dict.fromkeys(adapted, config.rate)

    def train(self, mode: bool = True) -> "Maml":
        self.steps = self.config.steps if mode else self.config.test_steps or self.config.steps
        return super().train(mode)

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        return self.fixed_rates

    def second_order(self, stage: Stage) -> bool:
        return not self.config.first_order
