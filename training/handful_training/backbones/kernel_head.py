"""A head for any number of classes and shots, on a frozen trunk's features: kernel ridge regression in dual form.

Its adapted weights are one value for each support image and class, so it treats all classes alike. They start at the
ridge solution, and a small network adds what ridge regression misses, such as the effect of unequal shots.
"""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.parts.component import Layout, Section, Shapes, Tensors
from handful_training.parts.layers import columns, count, identity_like, mlp, split_views
from handful_training.parts.task import TaskTensors, class_means

EVIDENCE = 24
"""The width of what the head knows about one image and one class."""
SETTINGS = 5
"""Ridge penalty, its growth with shots, temperature, and the weight and sharpness of the kernel's local part."""
LEAST_PENALTY = 0.02
"""Bounds the condition of the kernel matrix."""


class KernelHeadConfig(Section):
    kind: Literal["kernel-head"] = "kernel-head"
    views: PositiveInt = 1
    """How many summaries of equal width the trunk gives for an image."""

    def build(self, layout: Layout, passes: int) -> "KernelHead":
        if layout.has_pixels:
            raise SettingsError("the kernel head reads a frozen trunk's features: add a [trunk] section")
        (size,) = layout.input_shape
        if size % self.views:
            raise SettingsError(f"the trunk's {size} features are not {self.views} equal views: change backbone.views")
        return KernelHead(self.views, size // self.views)


class KernelHead(Backbone):
    gives_doubt = True
    targets_per_pass = 256
    mean: Tensor
    scale: Tensor

    def __init__(self, views: int, width: int) -> None:
        super().__init__({})
        self.views, self.width = views, width
        self.register_buffer("mean", torch.zeros(views * width))
        self.register_buffer("scale", torch.ones(views * width))
        self.view_weights = nn.Parameter(torch.zeros(views))
        self.settings = nn.Parameter(torch.zeros(SETTINGS))
        self.weigh = nn.Sequential(mlp(17, 32, EVIDENCE), nn.SiLU())
        self.correct = nn.Linear(EVIDENCE, 1, bias=False)
        nn.init.zeros_(self.correct.weight)
        self.suspect = mlp(13, 24, 1)

    @property
    def adapted(self) -> Shapes:
        return {"dual": ()}

    @torch.no_grad()
    def calibrate(self, classes: Iterable[Tensor]) -> None:
        """Give every channel the same spread within a class. A few channels of early blocks would drown the rest."""
        variances, means = zip(*(torch.var_mean(rows, 0, correction=0) for rows in classes), strict=True)
        variance = split_views(torch.stack(variances).mean(0), self.views)
        self.mean.copy_(torch.stack(means).mean(0))
        self.scale.copy_((variance + 0.05 * variance.mean(1, keepdim=True) + 1e-8).rsqrt().flatten())

    def encode(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale

    def start(self, features: Tensor, labels: Tensor, modulation: Tensors) -> tuple[Tensors, Tensors]:
        shots, prototypes = labels.sum(0), class_means(features, labels)
        centre = prototypes.mean(0)
        view_weights = (3 * self.view_weights + modulation.get("views", 0)).softmax(0)
        gates = (view_weights[:, None] * modulation.get("channels", torch.ones_like(centre[: self.width]))).flatten()
        settings = (self.settings + modulation.get("settings", 0)).clamp(-3, 3).exp()
        penalty, growth, temperature, local_weight, sharpness = settings.unbind()

        directions, _ = self._directions(features, centre)
        keys = directions * gates / _lengths(directions, gates)
        cosines = directions @ keys.T / _lengths(directions, gates)
        local = torch.stack([0.3 * local_weight, 2 * sharpness])
        identity = identity_like(cosines)
        noise = LEAST_PENALTY + 0.1 * penalty * (labels @ shots) ** (0.5 * growth).clamp(max=1)
        precision = torch.linalg.inv(_kernel(cosines, local) + identity * noise)

        held_out = labels - precision @ labels / (precision * identity).sum(1, keepdim=True)
        pair_sums = (labels * ((cosines * (1 - identity)) @ labels)).sum(0)
        tightness = pair_sums / (shots * (shots - 1)).clamp(min=1)
        context = {
            "centre": centre,
            "gates": gates,
            "view_weights": view_weights,
            "keys": keys,
            "local": local,
            "precision": precision,
            "labels": labels,
            "prototypes": prototypes,
            "held_out": held_out,
            "tightness": tightness,
            "task": _describe_task(labels, held_out, tightness),
        }
        return {"dual": 8 * temperature * labels}, context

    def prepare(self, context: Tensors, features: Tensor) -> Tensors:
        labels, shots = context["labels"], context["labels"].sum(0)
        directions, log_distances = self._directions(features, context["centre"])
        cosines = directions @ context["keys"].T / _lengths(directions, context["gates"])
        kernel = _kernel(cosines, context["local"])
        smoother = kernel @ context["precision"]
        scores = smoother @ labels
        nearest = ((10 * (cosines - 1)).exp() @ labels).log() / 10 + 1
        mean_cosine = cosines @ labels / shots
        evidence = self.weigh(
            columns(
                3 * scores,
                3 * (scores - scores.amax(1, keepdim=True)),
                3 * mean_cosine,
                3 * (mean_cosine - context["tightness"]),
                3 * nearest,
                3 * (nearest - nearest.amax(1, keepdim=True)),
                (smoother * kernel).sum(1, keepdim=True),
                log_distances @ context["view_weights"][:, None],
                shots.log(),
                shots.log() - shots.log().mean(),
                3 * context["tightness"],
                *context["task"].unbind(),
            )
        )
        return {
            "features": features,
            "smoother": smoother,
            "evidence": evidence,
            "correction": 3 * self.correct(evidence)[..., 0],
        }

    def forward(self, weights: Tensors, context: Tensors, batch: Tensors, step: int) -> Tensor:
        return batch["smoother"] @ weights["dual"] + batch["correction"]

    def support_loss(self, weights: Tensors, context: Tensors, batch: Tensors, labels: Tensor, step: int) -> Tensor:
        """A sum, since each image has values of its own, whose step must not shrink as the support grows."""
        return -(labels * self(weights, context, batch, step).log_softmax(1)).sum()

    def doubt(self, weights: Tensors, context: Tensors, batch: Tensors, labels: Tensor) -> Tensor:
        """From how the other support images would label each one."""
        held_out, shots = context["held_out"], labels.sum(0)
        own, rival = (held_out * labels).sum(1), (held_out - 9 * labels).amax(1)
        classmates = labels @ shots - 1
        their_own = (labels @ (own @ labels) - own) / classmates.clamp(min=1)
        evidence = columns(
            3 * own,
            3 * rival,
            3 * their_own,
            3 * (own - rival),
            (classmates + 1).log(),
            3 * labels @ context["tightness"],
            count(labels).log(),
            *context["task"].unbind(),
        )
        # Nothing can speak against the only example of a class.
        return torch.where(classmates > 0, 3 * self.suspect(evidence.detach())[:, 0] - 3, -12.0)

    def doubt_loss(self, doubt: Tensor, task: TaskTensors) -> Tensor:
        wrong = task.mislabelled.to(doubt.dtype)
        # A needless warning costs a glance, and a missed one costs accuracy.
        losses = nn.functional.binary_cross_entropy_with_logits(doubt, wrong, reduction="none")
        return (losses * (1 + 2 * wrong)).sum() / 10

    def _directions(self, features: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """Each view as a unit vector from the centre, [n, D], and the log of its squared distance, [n, views]."""
        offsets = split_views(features - centre, self.views)
        distances = offsets.square().mean(2) + 1e-3
        return (offsets * (distances * self.width).rsqrt()[..., None]).flatten(1), distances.log()


def _lengths(directions: Tensor, gates: Tensor) -> Tensor:
    return (directions.square() @ gates[:, None] + 1e-4).sqrt()


def _kernel(cosines: Tensor, local: Tensor) -> Tensor:
    """Linear, plus a Gaussian part for classes of several looks, plus a constant for the bias."""
    return cosines + local[0] * (local[1] * (cosines - 1)).exp() + 0.2


def _describe_task(labels: Tensor, held_out: Tensor, tightness: Tensor) -> Tensor:
    """How large the task is, and how well its support predicts itself."""
    shots = labels.sum(0)
    testable = labels @ (shots > 1).to(labels.dtype)
    own = (held_out * labels).sum(1)
    margin = own - (held_out - 9 * labels).amax(1)
    weights = testable / (testable.sum() + 1)
    return torch.stack(
        [
            count(labels.T).log() - 1.5,
            shots.log().mean() - 1,
            testable.mean(),
            3 * (weights * own).sum(),
            2 * (weights * (8 * margin).tanh()).sum(),
            3 * tightness.mean(),
        ]
    )
