"""MT-Net (Lee and Choi 2018): meta-learned masks choose which units adapt. Its other half is `backbone.transforms`."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones.layers import layer_of, layer_units
from handful_training.inner.base import InnerLoop, InnerSection, Rates
from handful_training.parts.component import Shapes

MIN_NOISE = 1e-6


class MtNetConfig(InnerSection):
    kind: Literal["mt-net"] = "mt-net"
    steps: PositiveInt = 1
    rate: PositiveFloat = 0.01
    temperature: PositiveFloat = 1
    """The temperature of the Gumbel-softmax that samples a mask in training."""

    def build(self, adapted: Shapes) -> "MtNet":
        if not adapted or not all(adapted.values()):
            raise SettingsError('inner.kind = "mt-net" masks the units of layers: choose a backbone such as conv4')
        return MtNet(self, adapted)


class MtNet(InnerLoop):
    def __init__(self, config: MtNetConfig, adapted: Shapes) -> None:
        super().__init__()
        self.config, self.steps, self.adapted = config, config.steps, adapted
        self.units = layer_units(adapted)
        self.noise_size = sum(self.units.values())
        self.mask_logits = nn.Parameter(torch.zeros(self.noise_size))

    def rates(self, step: int, noise: Tensor | None = None) -> Rates:
        """Outside training a mask is its probability, so that answers repeat. The paper samples it there too."""
        logits: Tensor = self.mask_logits
        if noise is not None:  # The difference of two Gumbel variables is logistic.
            logits = (logits + noise.logit(MIN_NOISE)) / self.config.temperature
        masks = (self.config.rate * logits.sigmoid()).split(list(self.units.values()))
        by_layer = dict(zip(self.units, masks, strict=True))
        return {name: by_layer[layer_of(name)].view(-1, *[1] * len(shape[1:])) for name, shape in self.adapted.items()}
