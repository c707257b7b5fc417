"""A linear classifier on a frozen trunk's features."""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.layers import film, linear, new_layer
from handful_training.parts.component import Layout, Section, Tensors


class LinearConfig(Section):
    kind: Literal["head"] = "head"
    length: PositiveFloat = 10.0
    """Feature vectors are scaled to this length, so that one inner rate suits every trunk."""

    def build(self, layout: Layout, steps: int) -> "LinearClassifier":
        return LinearClassifier(self, layout)


class LinearClassifier(Backbone):
    fixed_ways = True

    def __init__(self, config: LinearConfig, layout: Layout) -> None:
        if layout.has_pixels:
            raise SettingsError('backbone.kind = "head" reads the features of a frozen network: add a [trunk] section')
        (width,) = layout.input_shape
        super().__init__(new_layer("output", layout.ways, width))
        self.length = config.length
        self.block_widths = (width,)
        self.description_size = width

    def encode(self, inputs: Tensor) -> Tensor:
        return self.length * functional.normalize(inputs, dim=1)

    def prepare(self, context: Tensors, features: Tensor) -> Tensors:
        return {"features": film(context, 0, features)}

    def forward(self, weights: Tensors, context: Tensors, batch: Tensors, step: int) -> Tensor:
        return linear(weights, "output", batch["features"])

    def describe(self, weights: Tensors, context: Tensors, batch: Tensors) -> Tensor:
        return batch["features"]
