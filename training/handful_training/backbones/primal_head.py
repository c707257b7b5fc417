"""The kernel head, with ordinary weights for the papers' own parts to work on.

Its dual weights only mix the support's images, so a critic that steps them could learn nothing from the pile. This head
adds a linear layer, which starts at zero and which only a critic moves. It can also hold a weight for each view and
channel, which CAML's gates multiply.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones import ridge
from handful_training.backbones.base import Backbone, BackboneSection
from handful_training.backbones.kernel_head import KernelBatch, KernelHead
from handful_training.backbones.ridge import RidgeFit
from handful_training.parts.component import Layout, Shapes, Tensors
from handful_training.parts.layers import GAIN
from handful_training.parts.modulation import Modulation, Tuning

LAYER_GAIN = 10
"""The layer's inputs are shorter than 1. This lets steps at a rate near 1 change an answer."""
FIRST_GROWTH = (-0.5, 1.7)
HALF_OPEN = 2.0
"""The initial weight. Untrained gates halve it, to 1."""
MIN_WEIGHT = 1e-4


class PrimalHeadConfig(BackboneSection):
    kind: Literal["primal-head"] = "primal-head"
    views: PositiveInt = 1
    channel_weights: bool = False
    """Meta-learn a weight for each view and channel, for a modulator to gate."""

    def build(self, layout: Layout, passes: int) -> "PrimalHead":
        if layout.has_pixels:
            raise SettingsError("the primal head reads a frozen trunk's features: add a [trunk] section")
        return PrimalHead(self, layout.view_width(self.views))


class PrimalBatch(NamedTuple):
    kernel: KernelBatch
    deviations: Tensor
    """[n, D]: each image's residual after regression on the support, centred over the batch."""
    drift: Tensor
    """The length of the mean residual. It is large where one class fills the batch, and scales the layer's bias."""

    @property
    def features(self) -> Tensor:
        return self.kernel.features

    @property
    def evidence(self) -> Tensor:
        return self.kernel.evidence


class PrimalHead(Backbone[RidgeFit, PrimalBatch]):
    context_type = RidgeFit
    head_kind = KernelHead.head_kind
    gives_doubt = KernelHead.gives_doubt
    targets_per_pass = KernelHead.targets_per_pass
    evidence_size = KernelHead.evidence_size

    def __init__(self, config: PrimalHeadConfig, width: int) -> None:
        shapes = {"views": (config.views,), "channels": (config.views, width)} if config.channel_weights else {}
        super().__init__({name: torch.full(shape, HALF_OPEN) for name, shape in shapes.items()})
        self.views = config.views
        self.kernel = KernelHead(config.views, width)
        self.growth = nn.Parameter(torch.tensor(FIRST_GROWTH)[:, None])
        """The logs of how much more the layer's weights and its bias count in a class of many shots than of one."""

    @property
    def adapted(self) -> Shapes:
        return self.kernel.adapted | {"weight": (), "bias": ()}

    @property
    def gated(self) -> Shapes:
        if not self.initial:
            raise SettingsError("this modulator has no weights to gate: set backbone.channel_weights = true")
        return super().adapted

    def calibrate(self, classes: Iterable[Tensor]) -> None:
        self.kernel.calibrate(classes)

    def standardise(self, inputs: Tensor) -> Tensor:
        return self.kernel.standardise(inputs)

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, RidgeFit]:
        tuning = None
        if initial := modulation.gated(dict(self.initial)):
            views, channels = (initial[name].abs() + MIN_WEIGHT for name in ("views", "channels"))
            tuning = Tuning(GAIN * views.log(), channels, settings=views.new_zeros(()))
        weights, fit = self.kernel.start(features, labels, Modulation(tuning=tuning))
        zeros = torch.zeros_like(fit.prototypes)
        return weights | {"weight": zeros, "bias": zeros.sum(1)}, fit

    def prepare(self, context: RidgeFit, features: Tensor) -> PrimalBatch:
        kernel = self.kernel.prepare(context, features)
        directions, _ = ridge.view_directions(features, context.centre, self.views)
        gated = directions * context.gates / ridge.gated_lengths(directions, context.gates)
        unexplained = (gated - kernel.smoother @ context.keys) * context.gates.rsqrt()
        mean = unexplained.mean(0)
        return PrimalBatch(kernel, unexplained - mean, (mean.square().sum() + MIN_WEIGHT).sqrt())

    def forward(self, weights: Tensors, context: RidgeFit, batch: PrimalBatch, step: int) -> Tensor:
        of_weight, of_bias = (LAYER_GAIN * (self.growth * (1 - 1 / context.labels.sum(0))).exp()).unbind()
        layer = of_weight * (batch.deviations @ weights["weight"].T) + of_bias * batch.drift * weights["bias"]
        return self.kernel(weights, context, batch.kernel, step) + layer

    def support_loss(
        self, weights: Tensors, context: RidgeFit, batch: PrimalBatch, labels: Tensor, step: int
    ) -> Tensor:
        """The linear layer stays at zero, so that no target's answer before the critic depends on the others."""
        return self.kernel.support_loss(weights, context, batch.kernel, labels, step)

    def influence(self, batch: PrimalBatch) -> Tensor:
        return self.kernel.influence(batch.kernel)

    def doubt(self, context: RidgeFit) -> Tensor:
        return self.kernel.doubt(context)
