"""CAML for the kernel head: a task encoding, distilled from a knowledge graph, gates features and initialization.

The paper's encoding says what kind of images these are. With several shots the support also shows which views and
channels keep its classes apart, so the gates read that as well.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.kernel_head import SETTINGS, KernelHead
from handful_training.modulators.base import Modulation, Modulator
from handful_training.modulators.distillation import info_nce
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from handful_training.parts.component import Layout, Section
from handful_training.parts.layers import columns, count, mlp, split_views
from handful_training.parts.task import TaskTensors, class_means

HIDDEN = 32


class ViewGatesConfig(Section):
    kind: Literal["caml-views"] = "caml-views"
    size: PositiveInt = 16
    nodes: PositiveInt = 4
    alpha: float = Field(default=0.2, ge=0, le=1)
    """How far each update moves the knowledge graph."""
    distillation: NonNegativeFloat = 0.01
    """At 0 the knowledge graph has no effect."""
    dropout: float = Field(default=0.5, ge=0, le=1)
    """Of the encoding, which would otherwise tell the few training domains by heart."""
    trust: float = Field(default=1, ge=0, le=1)
    """How much the encoding counts outside training. On new domains, what it has learned of the old ones misleads."""

    def build(self, layout: Layout, backbone: Backbone) -> "ViewGates":
        if not isinstance(backbone, KernelHead):
            raise SettingsError('the modulator "caml-views" gates the backbone "kernel-head": use "caml" with others')
        return ViewGates(self, backbone)


class ViewGates(Modulator):
    def __init__(self, config: ViewGatesConfig, head: KernelHead) -> None:
        super().__init__()
        self.config, self.views, self.standardise = config, head.views, head.encode
        # One map for all views' mean: with a few dozen domains to learn from, a larger embedder learns them by heart.
        self.embedder = nn.Linear(head.width, config.size)
        self.graph = KnowledgeGraph(config.size, config.nodes)
        self.from_encoding = nn.Linear(config.size, head.views + SETTINGS, bias=False)
        nn.init.zeros_(self.from_encoding.weight)
        self.identities = nn.Parameter(0.3 * torch.randn(head.views, HIDDEN))
        self.read_view = nn.Linear(10, HIDDEN)
        self.gate_view = mlp(2 * HIDDEN, HIDDEN, 3, silent=True)
        self.gate_settings = mlp(HIDDEN, HIDDEN, SETTINGS, silent=True)

    def forward(self, support: Tensor, labels: Tensor) -> Modulation:
        features = self.standardise(support)
        means = class_means(features, labels)
        prototypes = self._embed(means)
        encoding = prototypes.mean(0)
        by_encoding = self.from_encoding(
            nn.functional.dropout(encoding, self.config.dropout) if self.training else self.config.trust * encoding
        )

        statistics, channel_spreads = self._scatter(features, means, labels)
        views = nn.functional.silu(self.read_view(statistics) + self.identities)
        gates = self.gate_view(torch.cat([views, views.mean(0).expand_as(views)], 1))
        tensors = {
            "views": by_encoding[: self.views] + 3 * gates[:, 0],
            "channels": 2 * (channel_spreads * 2 * gates[:, None, 1:]).sum(2).sigmoid(),
            "settings": by_encoding[self.views :] + self.gate_settings(views.mean(0)),
        }
        if not self.training or not self.config.distillation:
            return Modulation(tensors)
        enriched = self.graph(prototypes)[0].mean(0)
        return Modulation(tensors, self.config.distillation * info_nce(encoding, enriched, prototypes))

    def after_update(self, tasks: Sequence[TaskTensors]) -> None:
        means = [self.standardise(class_means(task.support, task.support_labels)) for task in tasks]
        self.graph.absorb([self._embed(of_task) for of_task in means], self.config.alpha)

    def _embed(self, means: Tensor) -> Tensor:
        pooled = split_views(means, self.views).mean(1)
        return self.embedder(nn.functional.normalize(pooled, dim=1) * 4).tanh()

    def _scatter(self, features: Tensor, means: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Spread within and between classes: statistics [views, 10], and each channel's log share [views, width, 2]."""
        ways, spare = count(means), count(labels) - count(means)
        residuals = split_views(features - labels @ means, self.views)
        offsets = split_views(means - means.mean(0), self.views)
        within = residuals.square().sum(0) / spare.clamp(min=1) + 1e-3
        between = offsets.square().sum(0) / (ways - 1) + 1e-3
        by_channel = torch.stack([within, between], 2)
        channel_spreads = (0.2 + 0.8 * by_channel / by_channel.mean(1, keepdim=True)).log()

        # Only the spread along the directions that separate the classes does harm.
        directions = nn.functional.normalize(offsets, dim=2, eps=1e-3).permute(1, 2, 0)
        harmful = (residuals.transpose(0, 1) @ directions).square().mean(2).sum(1) / spare.clamp(min=1) + 1e-3
        overlap = (directions.transpose(1, 2) @ directions).square().sum(2).mean(1) + 1e-3
        several_shots, trust = spare.clamp(max=1), spare / (spare + 5)
        log_between = between.mean(1).log()
        separation = several_shots * (log_between - within.mean(1).log())
        clearance = several_shots * (log_between - harmful.log() + 2) / 2
        statistics = columns(
            log_between,
            3 * (log_between - log_between.mean()),
            separation,
            6 * trust * (separation - separation.mean()),
            clearance,
            6 * trust * (clearance - clearance.mean()),
            3 * (overlap.log() - overlap.log().mean()),
            trust,
            labels.sum(0).log().mean() - 1,
            ways.log() - 1.5,
        )
        return statistics, channel_spreads
