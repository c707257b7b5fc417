"""Kernel ridge regression on a trunk's weighted views, and statistics of its fit to the support."""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.parts.layers import EXCLUDED, GAIN, count, identity_like, split_views
from handful_training.parts.task import class_means

MIN_PENALTY = 0.02
"""Bounds the condition of the kernel matrix."""
KERNEL_BIAS = 0.2
MIN_DISTANCE, MIN_LENGTH = 1e-3, 1e-4
"""Added to squares, so that identical images have finite roots and gradients."""

TASK_MEASURES = 6
TYPICAL_LOG_WAYS, TYPICAL_LOG_SHOTS = 1.5, 1
MARGIN_SHARPNESS, MARGIN_GAIN = 8, 2


class RidgeSettings(NamedTuple):
    penalty: Tensor
    growth: Tensor
    """The power of a class's shots by which its penalty grows."""
    local: Tensor
    """The weight and the sharpness of the kernel's Gaussian part."""


class RidgeFit(NamedTuple):
    """For S support images of N classes. The graphs name their state after these fields, and the SDK reads some."""

    centre: Tensor
    gates: Tensor
    """[D]: the weight of each channel in the cosines."""
    view_weights: Tensor
    keys: Tensor
    """[S, D]: the support's gated directions."""
    local: Tensor
    precision: Tensor
    """[S, S]: the inverse of the penalised kernel matrix."""
    labels: Tensor
    prototypes: Tensor
    held_out: Tensor
    """[S, N]: each image's leave-one-out scores."""
    intra_class_cosine: Tensor
    """[N]: the mean cosine within each class."""
    task: Tensor
    """[TASK_MEASURES]"""


def fit_ridge(
    features: Tensor, labels: Tensor, view_weights: Tensor, gates: Tensor, settings: RidgeSettings
) -> RidgeFit:
    shots, prototypes = labels.sum(0), class_means(features, labels)
    centre = prototypes.mean(0)
    directions, _ = view_directions(features, centre, view_weights.shape[0])
    keys = directions * gates / gated_lengths(directions, gates)
    cosines = directions @ keys.T / gated_lengths(directions, gates)
    identity = identity_like(cosines)
    noise = MIN_PENALTY + settings.penalty * (labels @ shots) ** settings.growth
    precision = torch.linalg.inv(kernel(cosines, settings.local) + identity * noise)

    held_out = labels - precision @ labels / (precision * identity).sum(1, keepdim=True)
    pair_sums = (labels * ((cosines * (1 - identity)) @ labels)).sum(0)
    intra_class_cosine = pair_sums / (shots * (shots - 1)).clamp(min=1)
    task = _describe_task(labels, held_out, intra_class_cosine)
    return RidgeFit(
        centre,
        gates,
        view_weights,
        keys,
        settings.local,
        precision,
        labels,
        prototypes,
        held_out,
        intra_class_cosine,
        task,
    )


def view_directions(features: Tensor, centre: Tensor, views: int) -> tuple[Tensor, Tensor]:
    """Each view as a unit vector from the centre, [n, D], and the log of its squared distance, [n, views]."""
    offsets = split_views(features - centre, views)
    distances = offsets.square().mean(2) + MIN_DISTANCE
    return (offsets * (distances * offsets.shape[2]).rsqrt()[..., None]).flatten(1), distances.log()


def gated_lengths(directions: Tensor, gates: Tensor) -> Tensor:
    return (directions.square() @ gates[:, None] + MIN_LENGTH).sqrt()


def kernel(cosines: Tensor, local: Tensor) -> Tensor:
    """Linear, plus a Gaussian part for multimodal classes, plus a constant for the bias."""
    return cosines + local[0] * (local[1] * (cosines - 1)).exp() + KERNEL_BIAS


def own_and_rival(held_out: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each support image's held-out score for its own class, and its highest for another."""
    return (held_out * labels).sum(1), (held_out - EXCLUDED * labels).amax(1)


def _describe_task(labels: Tensor, held_out: Tensor, intra_class_cosine: Tensor) -> Tensor:
    """How large the task is, and how well its support predicts itself."""
    shots = labels.sum(0)
    testable = labels @ (shots > 1).to(labels.dtype)
    own, rival = own_and_rival(held_out, labels)
    weights = testable / (testable.sum() + 1)
    return torch.stack(
        [
            count(labels.T).log() - TYPICAL_LOG_WAYS,
            shots.log().mean() - TYPICAL_LOG_SHOTS,
            testable.mean(),
            GAIN * (weights * own).sum(),
            MARGIN_GAIN * (weights * (MARGIN_SHARPNESS * (own - rival)).tanh()).sum(),
            GAIN * intra_class_cosine.mean(),
        ]
    )
