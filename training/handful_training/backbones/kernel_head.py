"""A head for any number of classes and shots, on a frozen trunk's features: kernel ridge regression in dual form.

Its adapted weights are one value for each support image and class, so it treats all classes alike. They start at the
ridge solution, so it needs no support steps. A small network adds what ridge regression misses, such as the effect of
unequal shots.
"""

from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones import ridge
from handful_training.backbones.base import Backbone, BackboneSection
from handful_training.backbones.ridge import RidgeFit, RidgeSettings
from handful_training.parts.component import Layout, Shapes, Tensors
from handful_training.parts.layers import GAIN, class_moments, columns, count, mlp, split_views
from handful_training.parts.modulation import Modulation, Tuning

BASE_SETTINGS = {"penalty": 0.1, "growth": 0.5, "sharpness": 8, "local weight": 0.3, "local sharpness": 2}
"""Training and the modulator multiply each by a factor, whose logarithm is at most `MAX_LOG_FACTOR`."""
MAX_LOG_FACTOR = 3
VARIANCE_FLOOR, MIN_VARIANCE = 0.05, 1e-8
"""Added to each channel's variance: a share of its view's mean variance, and a constant."""

PAIR_MEASURES, HIDDEN, EVIDENCE = 11, 32, 24
"""The layer widths of the network that turns the measures of one image and one class into their evidence."""
NEAREST_SHARPNESS = 10
"""The inverse temperature of the soft maximum that approximates a class's nearest example."""

DOUBT_MEASURES, DOUBT_HIDDEN = 7, 24
TYPICAL_DOUBT, NO_DOUBT = -3, -12.0
"""The logit of a wrong label in an untrained model, and for the only example of a class."""


class KernelHeadConfig(BackboneSection):
    kind: Literal["kernel-head"] = "kernel-head"
    views: PositiveInt = 1
    """How many views of equal width the trunk gives for an image."""

    def build(self, layout: Layout, passes: int) -> "KernelHead":
        if layout.has_pixels:
            raise SettingsError("the kernel head reads a frozen trunk's features: add a [trunk] section")
        return KernelHead(self.views, layout.view_width(self.views))


class KernelBatch(NamedTuple):
    features: Tensor
    smoother: Tensor
    """[n, S], from the support's weights to the logits."""
    evidence: Tensor
    """[n, N, EVIDENCE]"""
    correction: Tensor


class KernelHead(Backbone[RidgeFit, KernelBatch]):
    stored_as: ClassVar = {"evidence_head": "weigh", "doubt_head": "suspect"}
    context_type = RidgeFit
    head_kind = "kernel"
    gives_doubt = True
    targets_per_pass = 256
    tunable_settings = len(BASE_SETTINGS)
    evidence_size = EVIDENCE
    mean: Tensor
    scale: Tensor

    def __init__(self, views: int, width: int) -> None:
        super().__init__({})
        self.views, self.width = views, width
        self.register_buffer("mean", torch.zeros(views * width))
        self.register_buffer("scale", torch.ones(views * width))
        self.view_weights = nn.Parameter(torch.zeros(views))
        self.settings = nn.Parameter(torch.zeros(self.tunable_settings))
        self.evidence_head = nn.Sequential(mlp(PAIR_MEASURES + ridge.TASK_MEASURES, HIDDEN, EVIDENCE), nn.SiLU())
        self.correct = nn.Linear(EVIDENCE, 1, bias=False)
        nn.init.zeros_(self.correct.weight)
        self.doubt_head = mlp(DOUBT_MEASURES + ridge.TASK_MEASURES, DOUBT_HIDDEN, 1)

    @property
    def adapted(self) -> Shapes:
        return {"dual": ()}

    @torch.no_grad()
    def calibrate(self, classes: Iterable[Tensor]) -> None:
        """Give every channel the same spread within a class. A few channels of early blocks would dominate the rest."""
        variance, mean = class_moments(classes)
        variance = split_views(variance, self.views)
        self.mean.copy_(mean)
        self.scale.copy_((variance + VARIANCE_FLOOR * variance.mean(1, keepdim=True) + MIN_VARIANCE).rsqrt().flatten())

    def standardise(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, RidgeFit]:
        tuning = modulation.tuning or Tuning(
            features.new_zeros(()), features.new_ones(self.width), features.new_zeros(())
        )
        view_weights = (GAIN * self.view_weights + tuning.views).softmax(0)
        gates = (view_weights[:, None] * tuning.channels).flatten()
        factors = (self.settings + tuning.settings).clamp(-MAX_LOG_FACTOR, MAX_LOG_FACTOR).exp()
        penalty, growth, sharpness, *local = (
            base * factor for base, factor in zip(BASE_SETTINGS.values(), factors.unbind(), strict=True)
        )
        settings = RidgeSettings(penalty, growth.clamp(max=1), torch.stack(local))
        return {"dual": sharpness * labels}, ridge.fit_ridge(features, labels, view_weights, gates, settings)

    def prepare(self, context: RidgeFit, features: Tensor) -> KernelBatch:
        labels, shots = context.labels, context.labels.sum(0)
        directions, log_distances = ridge.view_directions(features, context.centre, self.views)
        cosines = directions @ context.keys.T / ridge.gated_lengths(directions, context.gates)
        kernel = ridge.kernel(cosines, context.local)
        smoother = kernel @ context.precision
        scores = smoother @ labels
        nearest = ((NEAREST_SHARPNESS * (cosines - 1)).exp() @ labels).log() / NEAREST_SHARPNESS + 1
        mean_cosine = cosines @ labels / shots
        evidence = self.evidence_head(
            columns(
                GAIN * scores,
                GAIN * (scores - scores.amax(1, keepdim=True)),
                GAIN * mean_cosine,
                GAIN * (mean_cosine - context.intra_class_cosine),
                GAIN * nearest,
                GAIN * (nearest - nearest.amax(1, keepdim=True)),
                (smoother * kernel).sum(1, keepdim=True),
                log_distances @ context.view_weights[:, None],
                shots.log(),
                shots.log() - shots.log().mean(),
                GAIN * context.intra_class_cosine,
                *context.task.unbind(),
            )
        )
        return KernelBatch(features, smoother, evidence, GAIN * self.correct(evidence)[..., 0])

    def forward(self, weights: Tensors, context: RidgeFit, batch: KernelBatch, step: int) -> Tensor:
        return batch.smoother @ weights["dual"] + batch.correction

    def support_loss(
        self, weights: Tensors, context: RidgeFit, batch: KernelBatch, labels: Tensor, step: int
    ) -> Tensor:
        """A sum, not a mean: each image has its own weights, whose step must not shrink as the support grows."""
        return -(labels * self(weights, context, batch, step).log_softmax(1)).sum()

    def influence(self, batch: KernelBatch) -> Tensor:
        return batch.smoother

    def doubt(self, context: RidgeFit) -> Tensor:
        """The logit that each support label is wrong, from the leave-one-out scores."""
        labels = context.labels
        own, rival = ridge.own_and_rival(context.held_out, labels)
        classmates = labels @ labels.sum(0) - 1
        their_own = (labels @ (own @ labels) - own) / classmates.clamp(min=1)
        measures = columns(
            GAIN * own,
            GAIN * rival,
            GAIN * their_own,
            GAIN * (own - rival),
            (classmates + 1).log(),
            GAIN * labels @ context.intra_class_cosine,
            count(labels).log(),
            *context.task.unbind(),
        )
        # The only example of a class has no classmates to be compared with.
        return torch.where(classmates > 0, GAIN * self.doubt_head(measures.detach())[:, 0] + TYPICAL_DOUBT, NO_DOUBT)
