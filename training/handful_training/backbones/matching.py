"""Matching Networks (Vinyals et al. 2016), without full context embeddings: support images vote, by their likeness."""

from typing import Literal, NamedTuple

from pydantic import Field
from torch import Tensor

from handful_training.backbones.conv4 import FourBlocks
from handful_training.backbones.embedding import Embedding
from handful_training.backbones.layers import cosines
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.modulation import Modulation

LARGEST_SHARPNESS = 40
"""Beyond it, the votes for a class could all round to zero."""


class MatchingConfig(FourBlocks):
    kind: Literal["matching"] = "matching"
    sharpness: float = Field(default=10, gt=0, le=LARGEST_SHARPNESS)
    """Multiplies the cosines before their softmax."""

    def build(self, layout: Layout, steps: int) -> "Matching":
        return Matching(self, layout)


class Voters(NamedTuple):
    embeddings: Tensor
    labels: Tensor


class Matching(Embedding[Voters]):
    context_type = Voters

    def __init__(self, config: MatchingConfig, layout: Layout) -> None:
        super().__init__(config, layout)
        self.sharpness = config.sharpness

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, Voters]:
        return {}, Voters(features, labels)

    def forward(self, weights: Tensors, context: Voters, batch: Tensor, step: int) -> Tensor:
        attention = (self.sharpness * cosines(batch, context.embeddings)).softmax(1)
        return (attention @ context.labels).log()
