"""LEO's two loops: steps on the classes' codes, and then on the classifier that they decode to."""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones.leo import CODES, OFFSETS
from handful_training.inner.base import InnerLoop, InnerSection, Rates
from handful_training.parts.component import Shapes


class LeoStepsConfig(InnerSection):
    kind: Literal["leo"] = "leo"
    code_steps: PositiveInt = 5
    code_rate: PositiveFloat = 1.0
    fine_tuning_steps: NonNegativeInt = 5
    fine_tuning_rate: PositiveFloat = 0.001

    @property
    def steps(self) -> int:
        return self.code_steps + self.fine_tuning_steps

    def build(self, adapted: Shapes) -> "LeoSteps":
        if adapted.keys() != {CODES, OFFSETS}:
            raise SettingsError('inner.kind = "leo" steps on latent codes: set backbone.kind = "leo"')
        return LeoSteps(self, adapted)


class LeoSteps(InnerLoop):
    """It learns a rate for each element of a code and for each feature, which all classes and steps share."""

    def __init__(self, config: LeoStepsConfig, adapted: Shapes) -> None:
        super().__init__()
        self.steps, self.code_steps = config.steps, config.code_steps
        self.code_rates = nn.Parameter(torch.full(adapted[CODES][1:], config.code_rate))
        self.fine_tuning_rates = nn.Parameter(torch.full(adapted[OFFSETS][1:], config.fine_tuning_rate))

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        if step < self.code_steps:
            return {CODES: self.code_rates, OFFSETS: torch.zeros_like(self.fine_tuning_rates)}
        return {CODES: torch.zeros_like(self.code_rates), OFFSETS: self.fine_tuning_rates}
