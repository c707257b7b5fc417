"""Matching Networks (Vinyals et al. 2016), without full context embeddings: support images vote by similarity."""

from typing import Literal, NamedTuple

from pydantic import Field
from torch import Tensor

from handful_training.backbones.conv4 import FourBlocks
from handful_training.backbones.embedding import EmbeddingBackbone
from handful_training.backbones.layers import cosines
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.modulation import Modulation

MAX_SHARPNESS = 40
"""Above this, the votes for a class could all round to zero."""


class MatchingConfig(FourBlocks):
    kind: Literal["matching"] = "matching"
    sharpness: float = Field(default=10, gt=0, le=MAX_SHARPNESS)
    """Multiplies the cosines before their softmax."""

    def build(self, layout: Layout, steps: int) -> "Matching":
        return Matching(self, layout)


class SupportEmbeddings(NamedTuple):
    embeddings: Tensor
    labels: Tensor


class Matching(EmbeddingBackbone[SupportEmbeddings]):
    context_type = SupportEmbeddings

    def __init__(self, config: MatchingConfig, layout: Layout) -> None:
        super().__init__(config, layout)
        self.sharpness = config.sharpness

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, SupportEmbeddings]:
        return {}, SupportEmbeddings(features, labels)

    def forward(self, weights: Tensors, context: SupportEmbeddings, batch: Tensor, step: int) -> Tensor:
        attention = (self.sharpness * cosines(batch, context.embeddings)).softmax(1)
        return (attention @ context.labels).log()
