"""Baseline and Baseline++ (Chen et al. 2019): each task fits a new classifier to a frozen embedding.

The objective `classes` trains that embedding, and the support steps do the fitting.
"""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from handful_training.backbones.conv4 import FourBlocks
from handful_training.backbones.embedding import EmbeddingBackbone
from handful_training.backbones.layers import cosines, linear, new_layer
from handful_training.parts.component import Layout, Shapes, Tensors
from handful_training.parts.modulation import Film, Modulation
from handful_training.parts.task import class_means


class TransferConfig(FourBlocks):
    kind: Literal["transfer"] = "transfer"
    classifier: Literal["linear", "cosine"] = "linear"
    sharpness: PositiveFloat = 10
    """Multiplies the cosines."""

    def build(self, layout: Layout, steps: int) -> "Transfer":
        return Transfer(self, layout)


class Transfer(EmbeddingBackbone[Film]):
    context_type = Film

    def __init__(self, config: TransferConfig, layout: Layout) -> None:
        super().__init__(config, layout)
        self.cosine, self.sharpness = config.classifier == "cosine", config.sharpness

    @property
    def adapted(self) -> Shapes:
        return {"output_weight": ()} | ({} if self.cosine else {"output_bias": ()})

    def new_classifier(self, classes: int) -> Tensors:
        return new_layer("output", classes, self.description_size, bias=not self.cosine)

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, Film]:
        """The paper starts at random. Zeros, or class means where zeros have no cosine, treat all classes alike."""
        means = class_means(features, labels)
        if self.cosine:
            return {"output_weight": means}, Film()
        return {"output_weight": 0 * means, "output_bias": 0 * means[:, 0]}, Film()

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        if self.cosine:
            return self.sharpness * cosines(batch, weights["output_weight"])
        return linear(weights, "output", batch)
