"""Conv4 as an embedding, none of which adapts. The methods that use it differ in the classifier on top."""

from typing import ClassVar

from torch import Tensor, nn

from handful_training.backbones.base import Backbone, Context
from handful_training.backbones.conv4 import BLOCKS, FourBlocks
from handful_training.backbones.layers import Pixels, conv, new_layer
from handful_training.backbones.norm import BODY_NORM, BatchNorm
from handful_training.parts.component import Layout, Tensors


class EmbeddingBackbone(Backbone[Context, Tensor]):
    stored_as: ClassVar = {"body": "trunk"}

    def __init__(self, blocks: FourBlocks, layout: Layout) -> None:
        super().__init__({})
        self.blocks = blocks
        self.description_size = blocks.readout_size(layout)
        self.pixels = Pixels(blocks.pixels)
        self.body = nn.ParameterDict()
        for block in range(BLOCKS):
            inputs = blocks.filters if block else self.pixels.channels
            self.body.update(new_layer(f"conv{block}", blocks.filters, inputs, 3, 3, bias=False))
        self.norms = nn.ModuleList(BatchNorm(blocks.filters, BODY_NORM) for _ in range(BLOCKS))

    def encode(self, inputs: Tensor) -> Tensor:
        maps = self.pixels(inputs)
        for block, norm in enumerate(self.norms):
            maps = self.blocks.activate(norm(conv(dict(self.body), f"conv{block}", maps, self.blocks.stride)))
        return self.blocks.read_out(maps)

    def prepare(self, context: Context, features: Tensor) -> Tensor:
        return features

    def describe(self, weights: Tensors, context: Context, batch: Tensor) -> Tensor:
        return batch
