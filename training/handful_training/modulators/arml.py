"""ARML (Yao et al. 2020): gates from the prototypes' codes before and after they pass through a learned graph."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.modulators.autoencoder import SequenceAutoencoder
from handful_training.modulators.embedders import EmbedderKind, build_embedder
from handful_training.modulators.gates import GatingModulator, GatingSection
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from handful_training.parts.component import Layout
from handful_training.parts.task import class_means


class ArmlConfig(GatingSection):
    kind: Literal["arml"] = "arml"
    embedder: EmbedderKind = "shallow"
    size: PositiveInt = 128
    nodes: PositiveInt = 4
    reconstruction: NonNegativeFloat = 0.01

    def build(self, layout: Layout, backbone: Backbone) -> "Arml":
        return Arml(self, layout, backbone)


class Arml(GatingModulator):
    fixed_ways = True

    def __init__(self, config: ArmlConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__(config, 2 * config.size, backbone.gated)
        self.reconstruction = config.reconstruction
        self.embedder = build_embedder(config, layout, config.size)
        self.graph = KnowledgeGraph(config.size, config.nodes, learned=True)
        self.plain = SequenceAutoencoder(config.size + layout.ways, config.size)
        self.enriched = SequenceAutoencoder(config.size, config.size)

    def graph_nodes(self) -> Tensor:
        return self.graph.nodes

    def encode(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | float]:
        prototypes = class_means(self.embedder(support), labels)
        plain, plain_error = self.plain(torch.cat([prototypes, class_means(labels, labels)], 1))
        enriched, enriched_error = self.enriched(self.graph(prototypes)[0])
        return torch.cat([plain, enriched]), self.reconstruction * (plain_error + enriched_error)
