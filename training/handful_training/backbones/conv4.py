"""The four-block network of MAML (Finn et al. 2017), which is also SCA's Low-End."""

import math
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful_training.backbones.base import BackboneSection, LayeredBackbone
from handful_training.backbones.layers import Pixels, PixelScale, Transforms, conv, image_size, linear, new_layer
from handful_training.backbones.norm import BODY_NORM, BatchNorm, NormConfig
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.modulation import Film

BLOCKS = 4


class FourBlocks(BackboneSection):
    """The shape of the convolutional part."""

    filters: PositiveInt = 64
    pixels: PixelScale = "unit"
    activation: Literal["relu", "leaky-relu"] = "relu"
    downsample: Literal["max-pool", "stride"] = "max-pool"
    readout: Literal["flatten", "average"] = "flatten"

    @property
    def stride(self) -> int:
        return 2 if self.downsample == "stride" else 1

    def readout_size(self, layout: Layout) -> int:
        strided = self.downsample == "stride"
        shrunk = image_size(layout, "Conv4", smallest=1 if strided else 2**BLOCKS) / 2**BLOCKS
        side = math.ceil(shrunk) if strided else math.floor(shrunk)
        return self.filters * (side**2 if self.readout == "flatten" else 1)

    def activate(self, maps: Tensor) -> Tensor:
        # The activations rise with their input, so pooling first gives the same result for a quarter of the work.
        maps = maps if self.downsample == "stride" else functional.max_pool2d(maps, 2)
        return maps.relu() if self.activation == "relu" else functional.leaky_relu(maps)

    def read_out(self, maps: Tensor) -> Tensor:
        return maps.flatten(1) if self.readout == "flatten" else maps.mean((2, 3))


class Conv4Config(FourBlocks):
    kind: Literal["conv4"] = "conv4"
    trunk_blocks: int = Field(default=0, ge=0, lt=BLOCKS)
    """The first blocks are meta-learned but do not adapt, like the body of High-End. The papers adapt every layer."""
    zero_output: bool = False
    """Start the linear layer at zero, which speeds up early training."""
    norm: NormConfig = NormConfig()
    transforms: bool = False
    """As in MT-Net, each layer that adapts is followed by a square matrix that is only meta-learned."""

    def build(self, layout: Layout, steps: int) -> "Conv4":
        return Conv4(self, layout, steps)


class Conv4(LayeredBackbone):
    """4 x (3x3 conv, batch norm, activation, halving), then a linear layer to the classes."""

    stored_as: ClassVar = {"body": "trunk"}

    def __init__(self, config: Conv4Config, layout: Layout, steps: int) -> None:
        pixels = Pixels(config.pixels)
        body: Tensors = {}
        initial: Tensors = {}
        norms = []
        for block in range(BLOCKS):
            shape = (config.filters, config.filters if block else pixels.channels, 3, 3)
            if block < config.trunk_blocks:
                body |= new_layer(f"conv{block}", *shape, bias=False)
                norms.append(BatchNorm(config.filters, BODY_NORM))
            else:
                initial |= new_layer(f"conv{block}", *shape)
                norms.append(BatchNorm(config.filters, config.norm, steps))
        initial |= new_layer("output", layout.ways, config.readout_size(layout))
        if config.zero_output:
            initial["output_weight"].zero_()
        super().__init__(initial)
        self.config = config
        self.pixels = pixels
        self.body = nn.ParameterDict(list(body.items()))
        self.norms = nn.ModuleList(norms)
        self.transforms = Transforms(self.adapted if config.transforms else {})
        self.independent_targets = config.norm.running_statistics
        self.film_shape = (BLOCKS - config.trunk_blocks, config.filters)
        self.description_size = config.filters

    def encode(self, inputs: Tensor) -> Tensor:
        return self._blocks(range(self.config.trunk_blocks), dict(self.body), Film(), self.pixels(inputs), step=0)

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        maps = self._blocks(range(self.config.trunk_blocks, BLOCKS), weights, context, batch, step)
        return self.transforms.after("output", linear(weights, "output", self.config.read_out(maps)))

    def describe(self, weights: Tensors, context: Film, batch: Tensor) -> Tensor:
        adapting = range(self.config.trunk_blocks, BLOCKS)
        return self._blocks(adapting, weights, context, batch, step=0).mean((2, 3))

    def _blocks(self, blocks: range, weights: Tensors, context: Film, maps: Tensor, step: int) -> Tensor:
        for number, block in enumerate(blocks):
            maps = self.transforms.after(f"conv{block}", conv(weights, f"conv{block}", maps, self.config.stride))
            maps = self.config.activate(context.apply(number, self.norms[block](maps, step)))
        return maps
