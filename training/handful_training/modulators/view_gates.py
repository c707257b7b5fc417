"""CAML for the kernel head: a task encoding, distilled from a knowledge graph, shifts the scatter gates."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from handful_training.backbones.base import Backbone
from handful_training.modulators.base import ModulatorSection, Support, over_tasks
from handful_training.modulators.distillation import info_nce
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from handful_training.modulators.scatter_gates import ScatterGates
from handful_training.parts.component import Layout
from handful_training.parts.layers import split_views
from handful_training.parts.modulation import Modulation, Tuning
from handful_training.parts.task import class_means

EMBEDDED_LENGTH = 4


class ViewGatesConfig(ModulatorSection):
    kind: Literal["caml-views"] = "caml-views"
    size: PositiveInt = 16
    nodes: PositiveInt = 4
    alpha: float = Field(default=0.2, ge=0, le=1)
    """How far each update moves the knowledge graph."""
    distillation: NonNegativeFloat = 0.01
    """At 0 the knowledge graph has no effect."""
    dropout: float = Field(default=0.5, ge=0, le=1)
    """The dropout rate of the encoding, which would otherwise memorise the few training domains."""
    trust: float = Field(default=1, ge=0, le=1)
    """How much the encoding counts outside training. On new domains, what it has learned of the old ones misleads."""

    def build(self, layout: Layout, backbone: Backbone) -> "ViewGates":
        return ViewGates(self, layout, backbone)


class ViewGates(ScatterGates):
    def __init__(self, config: ViewGatesConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__(config.kind, backbone)
        self.config, self.noise_size = config, config.size
        # One map for all views' mean: with a few dozen domains to learn from, a larger embedder memorises them.
        self.embedder = nn.Linear(layout.view_width(self.views), config.size)
        self.graph = KnowledgeGraph(config.size, config.nodes)
        self.from_encoding = nn.Linear(config.size, self.views + backbone.tunable_settings, bias=False)
        nn.init.zeros_(self.from_encoding.weight)

    def forward(self, support: Support) -> Modulation:
        means = class_means(support.inputs, support.labels)
        prototypes = self._embed(means)
        encoding = prototypes.mean(0)
        by_encoding = self.from_encoding(encoding * self._kept(support.noise))

        views, channels, settings = self.tune(support, means)
        tuning = Tuning(views + by_encoding[: self.views], channels, settings + by_encoding[self.views :])
        if not self.training or not self.config.distillation:
            return Modulation(tuning=tuning, encoding=encoding)
        distillation = info_nce(encoding, self.graph(prototypes)[0].mean(0), prototypes)
        return Modulation(tuning=tuning, encoding=encoding, auxiliary_loss=self.config.distillation * distillation)

    def after_update(self, supports: Iterable[Support]) -> None:
        (passed,) = over_tasks(lambda *support: self.graph(self._embed(class_means(*support)))[1:], supports)
        self.graph.move_nodes(passed, self.config.alpha)

    def graph_nodes(self) -> Tensor:
        return self.graph.nodes

    def _kept(self, noise: Tensor | None) -> Tensor | float:
        """How much each element of the encoding counts: by dropout in training, and by `trust` outside it."""
        if noise is None:
            return self.config.trust
        dropout = self.config.dropout
        return (noise >= dropout).to(noise.dtype) / (1 - dropout) if dropout < 1 else 0.0

    def _embed(self, means: Tensor) -> Tensor:
        pooled = split_views(means, self.views).mean(1)
        return self.embedder(nn.functional.normalize(pooled, dim=1) * EMBEDDED_LENGTH).tanh()
