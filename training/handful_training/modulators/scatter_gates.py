"""Gates for the kernel head, from which views and channels keep the support's classes apart."""

from typing import ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.ridge import TYPICAL_LOG_SHOTS, TYPICAL_LOG_WAYS
from handful_training.modulators.base import Modulator, ModulatorSection, Support
from handful_training.parts.component import Layout
from handful_training.parts.layers import GAIN, VIEW_EMBEDDING_SPREAD, columns, count, mlp, split_views
from handful_training.parts.modulation import Modulation, Tuning
from handful_training.parts.task import class_means

HIDDEN = 32
VIEW_STATISTICS, CHANNEL_STATISTICS = 10, 2
MAX_CHANNEL_GATE, CHANNEL_GAIN = 2, 2
MIN_SPREAD = 1e-3
SHRINKAGE = 0.2
"""How far a channel's variance is shrunk towards its view's mean, since few images estimate it badly."""
HALF_WEIGHT_FREEDOM = 5
"""With this many degrees of freedom (images minus classes), the within-class variance gets half its weight."""
CONTRAST_GAIN, TYPICAL_MARGIN = 6, -2


class ScatterGatesConfig(ModulatorSection):
    kind: Literal["scatter"] = "scatter"
    most_ways: PositiveInt | None = None
    """Outside training, caps the number of classes that the gates read. They overfit the few sets that have more."""

    def build(self, layout: Layout, backbone: Backbone) -> "ScatterGates":
        return ScatterGates(self.kind, backbone, self.most_ways)


class ScatterGates(Modulator):
    stored_as: ClassVar = {"view_embeddings": "identities"}

    def __init__(self, kind: str, backbone: Backbone, most_ways: int | None = None) -> None:
        super().__init__()
        if not backbone.tunable_settings:
            raise SettingsError(f'the modulator "{kind}" gates the backbone "kernel-head": use "caml" with others')
        self.views, self.most_ways = backbone.views, most_ways
        self.view_embeddings = nn.Parameter(VIEW_EMBEDDING_SPREAD * torch.randn(self.views, HIDDEN))
        self.read_view = nn.Linear(VIEW_STATISTICS, HIDDEN)
        self.gate_view = mlp(2 * HIDDEN, HIDDEN, 1 + CHANNEL_STATISTICS, zero_output=True)
        self.gate_settings = mlp(HIDDEN, HIDDEN, backbone.tunable_settings, zero_output=True)

    def forward(self, support: Support) -> Modulation:
        return Modulation(tuning=self.tune(support, class_means(support.inputs, support.labels)))

    def tune(self, support: Support, means: Tensor) -> Tuning:
        statistics, channel_spreads = self._scatter(support.inputs, means, support.labels)
        views = nn.functional.silu(self.read_view(statistics) + self.view_embeddings)
        gates = self.gate_view(torch.cat([views, views.mean(0).expand_as(views)], 1))
        return Tuning(
            views=GAIN * gates[:, 0],
            channels=MAX_CHANNEL_GATE * (channel_spreads * CHANNEL_GAIN * gates[:, None, 1:]).sum(2).sigmoid(),
            settings=self.gate_settings(views.mean(0)),
        )

    def _scatter(self, features: Tensor, means: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Spread within and between classes: statistics of each view, and each channel's log share of its view's."""
        ways, freedom = count(means), count(labels) - count(means)
        residuals = split_views(features - labels @ means, self.views)
        offsets = split_views(means - means.mean(0), self.views)
        within = residuals.square().sum(0) / freedom.clamp(min=1) + MIN_SPREAD
        between = offsets.square().sum(0) / (ways - 1) + MIN_SPREAD
        by_channel = torch.stack([within, between], 2)
        channel_spreads = (SHRINKAGE + (1 - SHRINKAGE) * by_channel / by_channel.mean(1, keepdim=True)).log()

        # Only the spread along the directions that separate the classes does harm.
        directions = nn.functional.normalize(offsets, dim=2, eps=MIN_SPREAD).permute(1, 2, 0)
        harmful = (residuals.transpose(0, 1) @ directions).square().mean(2).sum(1) / freedom.clamp(min=1) + MIN_SPREAD
        overlap = (directions.transpose(1, 2) @ directions).square().sum(2).mean(1) + MIN_SPREAD
        several_shots, reliability = freedom.clamp(max=1), freedom / (freedom + HALF_WEIGHT_FREEDOM)
        log_between = between.mean(1).log()
        separation = several_shots * (log_between - within.mean(1).log())
        margin = several_shots * (log_between - harmful.log() - TYPICAL_MARGIN) / 2
        read_ways = ways if self.training or self.most_ways is None else ways.clamp(max=self.most_ways)
        statistics = columns(
            log_between,
            GAIN * (log_between - log_between.mean()),
            separation,
            CONTRAST_GAIN * reliability * (separation - separation.mean()),
            margin,
            CONTRAST_GAIN * reliability * (margin - margin.mean()),
            GAIN * (overlap.log() - overlap.log().mean()),
            reliability,
            labels.sum(0).log().mean() - TYPICAL_LOG_SHOTS,
            read_ways.log() - TYPICAL_LOG_WAYS,
        )
        return statistics, channel_spreads
