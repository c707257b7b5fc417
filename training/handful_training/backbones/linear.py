"""A linear classifier on a frozen trunk's features."""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from handful.errors import SettingsError
from handful_training.backbones.base import Network
from handful_training.backbones.layers import linear, new_layer
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.modulation import Film


class LinearConfig(Section):
    kind: Literal["head"] = "head"
    length: PositiveFloat = 10.0
    """Feature vectors are scaled to this length, so that one inner rate suits every trunk."""

    def build(self, layout: Layout, steps: int) -> "LinearClassifier":
        return LinearClassifier(self, layout)


class LinearClassifier(Network):
    def __init__(self, config: LinearConfig, layout: Layout) -> None:
        if layout.has_pixels:
            raise SettingsError('backbone.kind = "head" reads the features of a frozen network: add a [trunk] section')
        (width,) = layout.input_shape
        super().__init__(new_layer("output", layout.ways, width))
        self.length = config.length
        self.film_shape = (1, width)
        self.description_size = width

    def encode(self, inputs: Tensor) -> Tensor:
        return self.length * functional.normalize(inputs, dim=1)

    def prepare(self, context: Film, features: Tensor) -> Tensor:
        return context.apply(0, features)

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        return linear(weights, "output", batch)

    def describe(self, weights: Tensors, context: Film, batch: Tensor) -> Tensor:
        return batch
