"""MAML++ (Antoniou et al. 2019).

Three of its six improvements are switches here. Per-step batch-norm weights and running statistics are the
backbone's `norm` settings, and the cosine schedule is the trainer's.
"""

from typing import ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from handful_training.inner.base import InnerLoop, InnerSection, LearnedRates, Rates
from handful_training.parts.component import Shapes
from handful_training.parts.task import Stage

MIN_IMPORTANCE = 0.03


class MamlPlusPlusConfig(InnerSection):
    kind: Literal["maml++"] = "maml++"
    steps: PositiveInt = 5
    rate: PositiveFloat = 0.1
    learned_rates: bool = True
    """Learn a rate for each weight at each step, starting from `rate`."""
    multi_step_epochs: NonNegativeInt = 0
    """For this many epochs the outer loss also counts, less and less, the targets after the earlier steps."""
    first_order_epochs: NonNegativeInt = 0

    def build(self, adapted: Shapes) -> "MamlPlusPlus":
        return MamlPlusPlus(self, adapted)


class MamlPlusPlus(InnerLoop):
    stored_as: ClassVar = {"learned": "rates"}

    def __init__(self, config: MamlPlusPlusConfig, adapted: Shapes) -> None:
        super().__init__()
        self.config = config
        self.steps = config.steps
        self.fixed_rates = dict.fromkeys(adapted, config.rate)
        self.learned = LearnedRates(adapted, config.steps, config.rate) if config.learned_rates else None

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        return self.fixed_rates if self.learned is None else self.learned.at(step)

    def second_order(self, stage: Stage) -> bool:
        return stage.epoch >= self.config.first_order_epochs

    def step_importance(self, stage: Stage) -> list[float]:
        if stage.epoch >= self.config.multi_step_epochs:
            return super().step_importance(stage)
        earlier = max(1 - stage.epoch / self.config.multi_step_epochs, MIN_IMPORTANCE) / self.steps
        return [earlier] * (self.steps - 1) + [1 - earlier * (self.steps - 1)]
