"""Meta-SGD (Li et al. 2017): a meta-learned rate, of either sign, for every element of every weight."""

from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from handful_training.inner.base import InnerLoop, InnerSection, Rates
from handful_training.parts.component import Shapes


class MetaSgdConfig(InnerSection):
    kind: Literal["meta-sgd"] = "meta-sgd"
    steps: PositiveInt = 1
    rate: PositiveFloat = 0.01
    """Where the rates start."""

    def build(self, adapted: Shapes) -> "MetaSgd":
        return MetaSgd(self, adapted)


class MetaSgd(InnerLoop):
    stored_as: ClassVar = {"learned": "rates"}

    def __init__(self, config: MetaSgdConfig, adapted: Shapes) -> None:
        super().__init__()
        self.steps = config.steps
        self.learned = nn.ParameterDict([(name, torch.full(shape, config.rate)) for name, shape in adapted.items()])

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        return dict(self.learned)
