"""CAML for the kernel head: a task encoding, distilled from a knowledge graph, gates features and initialization.

The paper's encoding says what kind of images these are. With several shots the support also shows which views and
channels keep its classes apart, so the gates read that as well.
"""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.ridge import USUAL_LOG_SHOTS, USUAL_LOG_WAYS
from handful_training.modulators.base import Modulator, Support, over_tasks
from handful_training.modulators.distillation import info_nce
from handful_training.modulators.knowledge_graph import KnowledgeGraph
from handful_training.parts.component import Layout, Section
from handful_training.parts.layers import GAIN, IDENTITY_SPREAD, columns, count, mlp, split_views
from handful_training.parts.modulation import Modulation, Tuning
from handful_training.parts.task import class_means

HIDDEN = 32
EMBEDDED_LENGTH = 4
VIEW_STATISTICS, CHANNEL_STATISTICS = 10, 2
WIDEST_CHANNEL_GATE, CHANNEL_GAIN = 2, 2
LEAST_SPREAD = 1e-3
SHRINKAGE = 0.2
"""Of a channel's spread towards its view's mean, since few images estimate it badly."""
HALF_TRUSTED = 5
"""With this many images beyond one a class, the spread within the classes counts for half."""
CONTRAST_GAIN, USUAL_CLEARANCE = 6, -2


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
        if not backbone.tunable_settings:
            raise SettingsError('the modulator "caml-views" gates the backbone "kernel-head": use "caml" with others')
        return ViewGates(self, layout, backbone)


class ViewGates(Modulator):
    def __init__(self, config: ViewGatesConfig, layout: Layout, backbone: Backbone) -> None:
        super().__init__()
        self.config, self.views, self.noise_size = config, backbone.views, config.size
        # One map for all views' mean: with a few dozen domains to learn from, a larger embedder learns them by heart.
        self.embedder = nn.Linear(layout.view_width(self.views), config.size)
        self.graph = KnowledgeGraph(config.size, config.nodes)
        self.from_encoding = nn.Linear(config.size, self.views + backbone.tunable_settings, bias=False)
        nn.init.zeros_(self.from_encoding.weight)
        self.identities = nn.Parameter(IDENTITY_SPREAD * torch.randn(self.views, HIDDEN))
        self.read_view = nn.Linear(VIEW_STATISTICS, HIDDEN)
        self.gate_view = mlp(2 * HIDDEN, HIDDEN, 1 + CHANNEL_STATISTICS, silent=True)
        self.gate_settings = mlp(HIDDEN, HIDDEN, backbone.tunable_settings, silent=True)

    def forward(self, support: Support) -> Modulation:
        means = class_means(support.inputs, support.labels)
        prototypes = self._embed(means)
        encoding = prototypes.mean(0)
        by_encoding = self.from_encoding(encoding * self._kept(support.noise))

        statistics, channel_spreads = self._scatter(support.inputs, means, support.labels)
        views = nn.functional.silu(self.read_view(statistics) + self.identities)
        gates = self.gate_view(torch.cat([views, views.mean(0).expand_as(views)], 1))
        tuning = Tuning(
            views=by_encoding[: self.views] + GAIN * gates[:, 0],
            channels=WIDEST_CHANNEL_GATE * (channel_spreads * CHANNEL_GAIN * gates[:, None, 1:]).sum(2).sigmoid(),
            settings=by_encoding[self.views :] + self.gate_settings(views.mean(0)),
        )
        if not self.training or not self.config.distillation:
            return Modulation(tuning=tuning, encoding=encoding)
        distillation = info_nce(encoding, self.graph(prototypes)[0].mean(0), prototypes)
        return Modulation(tuning=tuning, encoding=encoding, penalty=self.config.distillation * distillation)

    def after_update(self, supports: Iterable[Support]) -> None:
        (passed,) = over_tasks(lambda *support: self.graph(self._embed(class_means(*support)))[1:], supports)
        self.graph.absorb(passed, self.config.alpha)

    def knowledge(self) -> Tensor:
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

    def _scatter(self, features: Tensor, means: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Spread within and between classes: statistics of each view, and each channel's log share of its view's."""
        ways, spare = count(means), count(labels) - count(means)
        residuals = split_views(features - labels @ means, self.views)
        offsets = split_views(means - means.mean(0), self.views)
        within = residuals.square().sum(0) / spare.clamp(min=1) + LEAST_SPREAD
        between = offsets.square().sum(0) / (ways - 1) + LEAST_SPREAD
        by_channel = torch.stack([within, between], 2)
        channel_spreads = (SHRINKAGE + (1 - SHRINKAGE) * by_channel / by_channel.mean(1, keepdim=True)).log()

        # Only the spread along the directions that separate the classes does harm.
        directions = nn.functional.normalize(offsets, dim=2, eps=LEAST_SPREAD).permute(1, 2, 0)
        harmful = (residuals.transpose(0, 1) @ directions).square().mean(2).sum(1) / spare.clamp(min=1) + LEAST_SPREAD
        overlap = (directions.transpose(1, 2) @ directions).square().sum(2).mean(1) + LEAST_SPREAD
        several_shots, trust = spare.clamp(max=1), spare / (spare + HALF_TRUSTED)
        log_between = between.mean(1).log()
        separation = several_shots * (log_between - within.mean(1).log())
        clearance = several_shots * (log_between - harmful.log() - USUAL_CLEARANCE) / 2
        statistics = columns(
            log_between,
            GAIN * (log_between - log_between.mean()),
            separation,
            CONTRAST_GAIN * trust * (separation - separation.mean()),
            clearance,
            CONTRAST_GAIN * trust * (clearance - clearance.mean()),
            GAIN * (overlap.log() - overlap.log().mean()),
            trust,
            labels.sum(0).log().mean() - USUAL_LOG_SHOTS,
            ways.log() - USUAL_LOG_WAYS,
        )
        return statistics, channel_spreads
