"""SCA's High-End network (Antoniou and Storkey 2019): a gated DenseNet body, and a small head that adapts."""

from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful_training.backbones.base import BackboneSection, LayeredBackbone
from handful_training.backbones.layers import Pixels, PixelScale, channel_gate, conv, image_size, linear, new_layer
from handful_training.backbones.norm import BODY_NORM, BatchNorm, NormConfig
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.modulation import Film

STAGES = 2
BLOCKS = 2


class HighEndConfig(BackboneSection):
    kind: Literal["high-end"] = "high-end"
    growth: PositiveInt = 64
    """The channels of the stem, and those that each dense block adds."""
    pooled_size: int = Field(default=20, ge=2)
    """The side to which the body's maps are averaged."""
    filters: PositiveInt = 48
    pixels: PixelScale = "imagenet"
    adapt: Literal["head", "all"] = "head"
    norm: NormConfig = NormConfig(per_step=True)
    """The head's batch norm. The body's always tests with running statistics."""

    def build(self, layout: Layout, steps: int) -> "HighEnd":
        return HighEnd(self, layout, steps)


class HighEnd(LayeredBackbone):
    """The body is meta-learned end to end. With `adapt = "head"` it runs once for a task, not once for each step."""

    stored_as: ClassVar = {"body": "trunk", "body_norms": "trunk_norms"}
    pooling: Tensor

    def __init__(self, config: HighEndConfig, layout: Layout, steps: int) -> None:
        side = image_size(layout, "High-End", smallest=2**STAGES * config.pooled_size) // 2**STAGES
        pixels = Pixels(config.pixels)
        body, width = _new_body(pixels.channels, config.growth)
        head = (
            new_layer("gate_in", width, width)
            | new_layer("conv", config.filters, width, 3, 3)
            | new_layer("gate_out", config.filters, config.filters)
            | new_layer("output", layout.ways, config.filters)
        )
        self.body_adapts = config.adapt == "all"
        super().__init__(body | head if self.body_adapts else head)
        self.body = nn.ParameterDict([] if self.body_adapts else list(body.items()))
        self.pixels = pixels
        self.body_norms = nn.ModuleDict(
            {
                name.removesuffix("_weight"): BatchNorm(len(weight), BODY_NORM)
                for name, weight in body.items()
                if weight.dim() == 4
            }
        )
        self.norm = BatchNorm(config.filters, config.norm, steps)
        # Adaptive average pooling as a matrix for each axis: ONNX has no operator for uneven windows.
        self.register_buffer(
            "pooling", functional.adaptive_avg_pool1d(torch.eye(side), config.pooled_size), persistent=False
        )
        self.independent_targets = config.norm.running_statistics
        self.film_shape = (1, config.filters)
        self.description_size = width

    def encode(self, inputs: Tensor) -> Tensor:
        maps = self.pixels(inputs)
        return maps if self.body_adapts else self._body(dict(self.body), maps)

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        maps = conv(weights, "conv", channel_gate(weights, "gate_in", self._head_input(weights, batch)))
        maps = functional.leaky_relu(functional.max_pool2d(context.apply(0, self.norm(maps, step)), 2))
        return linear(weights, "output", channel_gate(weights, "gate_out", maps).mean((2, 3)))

    def describe(self, weights: Tensors, context: Film, batch: Tensor) -> Tensor:
        return self._head_input(weights, batch).mean((2, 3))

    def _head_input(self, weights: Tensors, batch: Tensor) -> Tensor:
        return self._body(weights, batch) if self.body_adapts else batch

    def _body(self, weights: Tensors, images: Tensor) -> Tensor:
        def unit(name: str, maps: Tensor) -> Tensor:
            return functional.leaky_relu(self.body_norms[name](conv(weights, name, maps)))

        maps = unit("stem", images)
        for stage in range(STAGES):
            for block in range(stage * BLOCKS, (stage + 1) * BLOCKS):
                maps = channel_gate(weights, f"gate{block}", maps)
                maps = torch.cat([maps, unit(f"grow{block}", unit(f"squeeze{block}", maps))], 1)
            maps = unit(f"transition{stage}", functional.avg_pool2d(maps, 2))
        return self.pooling.T @ maps @ self.pooling


def _new_body(channels: int, growth: int) -> tuple[Tensors, int]:
    """The body's weights, and the channels that it puts out."""
    weights = new_layer("stem", growth, channels, 3, 3, bias=False)
    width = growth
    for stage in range(STAGES):
        for block in range(stage * BLOCKS, (stage + 1) * BLOCKS):
            weights |= new_layer(f"gate{block}", width, width)
            weights |= new_layer(f"squeeze{block}", growth, width, 1, 1, bias=False)
            weights |= new_layer(f"grow{block}", growth, growth, 3, 3, bias=False)
            width += growth
        weights |= new_layer(f"transition{stage}", width, width, 1, 1, bias=False)
    return weights, width
