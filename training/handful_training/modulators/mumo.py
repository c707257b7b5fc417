"""MuMo-MAML (Vuorio et al. 2019): the unlabelled support scales and shifts the channels of each block."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import nn

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.modulators.base import Modulator, Support
from handful_training.modulators.embedders import EmbedderKind, EmbedderSection, build_embedder
from handful_training.parts.component import Layout
from handful_training.parts.modulation import Film, Modulation


class MumoConfig(EmbedderSection):
    kind: Literal["mumo"] = "mumo"
    embedder: EmbedderKind = "strided"
    size: PositiveInt = 128

    def build(self, layout: Layout, backbone: Backbone) -> "Mumo":
        return Mumo(self, layout, backbone)


class Mumo(Modulator):
    def __init__(self, config: MumoConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__()
        blocks, width = backbone.film_shape
        if not blocks:
            raise SettingsError('this backbone has no blocks for modulator.kind = "mumo" to scale: choose another')
        self.embedder = build_embedder(config, layout, config.size)
        self.blocks = nn.ModuleList(nn.Linear(config.size, 2 * width) for _ in range(blocks))

    def forward(self, support: Support) -> Modulation:
        encoding = self.embedder(support.inputs).mean(0)
        scales, shifts = torch.stack([layer(encoding) for layer in self.blocks]).chunk(2, 1)
        return Modulation(film=Film(1 + scales, shifts), encoding=encoding)
