"""MuMo-MAML (Vuorio et al. 2019): the unlabelled support scales and shifts the channels of each block."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.modulators.base import Modulation, Modulator
from handful_training.modulators.embedders import EmbedderKind, build_embedder
from handful_training.parts.component import Layout, Section, Tensors


class MumoConfig(Section):
    kind: Literal["mumo"] = "mumo"
    embedder: EmbedderKind = "strided"
    size: PositiveInt = 128

    def build(self, layout: Layout, backbone: Backbone) -> "Mumo":
        return Mumo(self, layout, backbone)


class Mumo(Modulator):
    def __init__(self, config: MumoConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__()
        if not backbone.block_widths:
            raise SettingsError('this backbone has no blocks for modulator.kind = "mumo" to scale: choose another')
        self.embedder = build_embedder(config.embedder, layout, config.size)
        self.blocks = nn.ModuleList(nn.Linear(config.size, 2 * width) for width in backbone.block_widths)

    def forward(self, support: Tensor, labels: Tensor) -> Modulation:
        encoding = self.embedder(support).mean(0)
        tensors: Tensors = {}
        for block, layer in enumerate(self.blocks):
            scale, shift = layer(encoding).chunk(2)
            tensors |= {f"scale{block}": 1 + scale, f"shift{block}": shift}
        return Modulation(tensors)
