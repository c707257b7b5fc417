"""HSML (Yao et al. 2019): gates from a task's code and from its soft place in a tree of task clusters."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from handful_training.backbones.base import Backbone
from handful_training.modulators.autoencoder import SequenceAutoencoder
from handful_training.modulators.embedders import EmbedderKind, build_embedder
from handful_training.modulators.gates import GatingModulator, GatingSection
from handful_training.parts.component import Layout
from handful_training.parts.task import sorted_places

LEAF_TEMPERATURE = 20


class HsmlConfig(GatingSection):
    kind: Literal["hsml"] = "hsml"
    embedder: EmbedderKind = "shallow"
    embedding_size: PositiveInt = 64
    size: PositiveInt = 128
    leaves: PositiveInt = 4
    branches: PositiveInt = 2
    reconstruction: NonNegativeFloat = 0.01

    def build(self, layout: Layout, backbone: Backbone) -> "Hsml":
        return Hsml(self, layout, backbone)


class ClusterTree(nn.Module):
    """A code [size] enters the leaves by its distance from their centres, and leaves the root as [size]."""

    def __init__(self, size: int, leaves: int, branches: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(nn.init.xavier_uniform_(torch.empty(leaves, size)))
        self.leaves = nn.Linear(size, leaves * size)
        self.routes = nn.Linear(size, branches)
        self.branches = nn.Linear(size, branches * size)
        self.root = nn.Linear(size, size)

    def forward(self, code: Tensor) -> Tensor:
        count, size = self.centres.shape
        nearness = (-(code - self.centres).square().sum(1) / LEAF_TEMPERATURE).softmax(0)
        leaves = nearness[:, None] * self.leaves(code).view(count, size).tanh()
        routed = self.routes(leaves).softmax(1)[:, :, None] * self.branches(leaves).view(count, -1, size).tanh()
        return self.root(routed.sum(0)).tanh().sum(0)


class Hsml(GatingModulator):
    fixed_ways = True
    fixed_shots = True

    def __init__(self, config: HsmlConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__(config, 2 * config.size, backbone.gated)
        self.reconstruction = config.reconstruction
        self.embedder = build_embedder(config, layout, config.embedding_size)
        self.autoencoder = SequenceAutoencoder(config.embedding_size + layout.ways, config.size)
        self.tree = ClusterTree(config.size, config.leaves, config.branches)

    def encode(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | float]:
        images = torch.cat([self.embedder(support), labels], 1)
        # The autoencoder reads in order, and training shows it the support sorted by class.
        by_class = torch.arange(labels.shape[0], device=labels.device)[:, None] == sorted_places(labels)
        code, error = self.autoencoder(by_class.to(images.dtype) @ images)
        return torch.cat([code, self.tree(code)]), self.reconstruction * error
