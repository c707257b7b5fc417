"""CAML (Subramanyam et al. 2022): gates from the mean prototype, into which a knowledge graph is distilled."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.modulators.autoencoder import SequenceAutoencoder
from handful_training.modulators.base import Support, over_tasks
from handful_training.modulators.distillation import info_nce, summed_negatives
from handful_training.modulators.embedders import EmbedderKind, build_embedder
from handful_training.modulators.gates import GatingModulator, GatingSection
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from handful_training.parts.component import Layout
from handful_training.parts.task import class_means


class CamlConfig(GatingSection):
    kind: Literal["caml"] = "caml"
    embedder: EmbedderKind = "resnet"
    size: PositiveInt = 128
    nodes: NonNegativeInt = 4
    """With none, messages pass only between the task's own prototypes."""
    alpha: float = Field(default=0.2, ge=0, le=1)
    """How far each update moves the knowledge graph. 0 leaves it random, as the authors' code does."""
    distillation: NonNegativeFloat = 0.01
    """The paper's lambda."""
    negatives: Literal["sum", "info-nce"] = "sum"
    aggregator: Literal["mean", "rnn"] = "mean"
    reconstruction: NonNegativeFloat = 0.01
    """The weight of the `rnn` aggregator's error."""
    messages_at_test: bool = False
    """Outside training, gate with the graph's encoding in place of the one distilled from it."""

    def build(self, layout: Layout, backbone: Backbone) -> "Caml":
        return Caml(self, layout, backbone)


class Caml(GatingModulator):
    def __init__(self, config: CamlConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__(config, config.size, backbone.gated)
        self.config = config
        self.embedder = build_embedder(config, layout, config.size)
        self.graph = KnowledgeGraph(config.size, config.nodes)
        self.aggregator = SequenceAutoencoder(config.size, config.size) if config.aggregator == "rnn" else None
        self.fixed_ways = self.aggregator is not None

    def encode(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | float]:
        prototypes = self._prototypes(support, labels)
        if not self.training:
            return self._aggregate(self.graph(prototypes)[0] if self.config.messages_at_test else prototypes)
        encoding, error = self._aggregate(prototypes)
        enriched, _ = self._aggregate(self.graph(prototypes)[0])
        distil = summed_negatives if self.config.negatives == "sum" else info_nce
        auxiliary_loss = self.config.distillation * distil(encoding, enriched, prototypes)
        return encoding, auxiliary_loss + self.config.reconstruction * error

    def after_update(self, supports: Iterable[Support]) -> None:
        def measure(inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            prototypes = self._prototypes(inputs, labels)
            return self._aggregate(prototypes)[0], self.graph(prototypes)[1]

        encodings, passed = over_tasks(measure, supports)
        self.graph.move_nodes(passed, self.config.alpha)
        if self.centring is not None:
            self.centring.track(encodings)

    def graph_nodes(self) -> Tensor:
        return self.graph.nodes

    def _prototypes(self, support: Tensor, labels: Tensor) -> Tensor:
        return class_means(self.embedder(support), labels)

    def _aggregate(self, prototypes: Tensor) -> tuple[Tensor, Tensor | float]:
        return (prototypes.mean(0), 0.0) if self.aggregator is None else self.aggregator(prototypes)
