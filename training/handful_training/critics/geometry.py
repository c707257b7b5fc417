"""Statistics of a pile of targets under its current soft labels, which are the set critic's inputs.

The points are the N class prototypes followed by the T targets, so the cost does not grow with the support. Every
measure of a target leaves that target's own label out: a wrong label must not be able to confirm itself.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.backbones.ridge import KERNEL_BIAS, MIN_DISTANCE
from handful_training.parts.layers import EXCLUDED, GAIN, columns, count, identity_like, split_views

VIEW_MEASURES, PAIR_MEASURES, STEP_SETTINGS = 11, 22, 4

MAX_PILE_WEIGHT, HALF_WEIGHT_PILE_SIZE = 0.5, 8
"""The largest weight of the targets in the task's centre, and the pile size that gets half of that weight."""
DENSITY_SHARPNESS, NEAR_SHARPNESS, WIDE_SHARPNESS, HUB_DISCOUNT = 8, 20, 6, 0.5
MIN_NOISE, TYPICAL_PENALTY, PROTOTYPE_NOISE, CONFIDENT_LABEL_NOISE = 0.05, 0.5, 0.5, 0.5
"""Noise variances in the refitted ridge regression. An uncertain soft label adds up to 1."""
PRIOR_COUNT = 0.5
"""The pseudo-count of each class when its share of the pile is estimated."""

# Floors, which keep logarithms and quotients finite.
MIN_POWER, MIN_SPREAD, MIN_LENGTH, MIN_REACH, MIN_MEMBERSHIP = 1e-4, 0.02, 1e-2, 0.05, 1e-3
# The critic's layers read each measure at about unit size and around 0. Trained weights depend on these.
COSINE_GAIN, TYPICAL_REACH = 4, 4
TYPICAL_LOG_COUNT, TYPICAL_DENSITY, TYPICAL_NOVELTY, TYPICAL_LOG_ROOT_SIZE = 2, 2, 1, 2


class Geometry(NamedTuple):
    cosines: Tensor
    """[views, N + T, N + T], with a zero diagonal."""
    log_distances: Tensor
    """[views, N + T]: each point's log squared distance from the centre."""
    shots: Tensor
    """[N]"""
    structure: Tensor
    """[views, 4]: how clustered each view is, whatever the labels."""


def measure_geometry(prototypes: Tensor, shots: Tensor, targets: Tensor, views: int) -> Geometry:
    ways, size = prototypes.shape[0], count(targets)
    # The prototypes keep half of the weight, or a pile of one class would be centred on itself and lose what it shares.
    centre = torch.lerp(prototypes.mean(0), targets.mean(0), MAX_PILE_WEIGHT * size / (size + HALF_WEIGHT_PILE_SIZE))
    offsets = split_views(torch.cat([prototypes, targets]) - centre, views).transpose(0, 1)
    distances = offsets.square().mean(2) + MIN_DISTANCE
    directions = offsets * (distances * offsets.shape[2]).rsqrt()[..., None]
    cosines = directions @ directions.transpose(1, 2)
    cosines = cosines * (1 - identity_like(cosines))
    squares = cosines.square()
    power = squares.mean((1, 2)) + MIN_POWER
    structure = columns(
        power.log(),
        (squares * cosines).mean((1, 2)) / power.sqrt() ** 3,
        distances[:, ways:].mean(1).log() - distances[:, :ways].mean(1).log(),
        COSINE_GAIN * cosines[:, ways:, :ways].amax(2).mean(1),
    )
    return Geometry(cosines, distances.log(), shots, structure)


def measure_views(geometry: Geometry, soft_labels: Tensor, neighbours: Tensor) -> Tensor:
    """[views, VIEW_MEASURES]: how well each view agrees with `soft_labels` [T, N] and with the neighbours."""
    ways, size = soft_labels.shape[1], count(soft_labels)
    members = _memberships(geometry, soft_labels)
    members = members / members.sum(0)
    same_class = members @ (members * soft_labels.sum(0) / size).T
    centred = soft_labels - soft_labels.mean(1, keepdim=True)
    to_prototype = (geometry.cosines[:, ways:, :ways] * centred).sum((1, 2)) / size
    agreement = geometry.cosines.flatten(1) @ torch.stack([same_class.flatten(), neighbours.flatten()], 1)
    fit = columns(agreement[:, 0], agreement[:, 1] / count(neighbours), to_prototype)
    spread = (geometry.structure[:, :1] / 2).exp() + MIN_SPREAD
    measures = torch.cat([geometry.structure, COSINE_GAIN * fit, fit / spread], 1)
    return torch.cat([GAIN * (measures - measures.mean(0)), COSINE_GAIN * fit[:, :1]], 1)


def measure_pairs(
    geometry: Geometry, view_weights: Tensor, settings: Tensor, soft_labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Evidence for each target and class [T, N, PAIR_MEASURES], and each point's neighbours [N + T, N + T].

    `settings` holds learned, positive settings: two sharpnesses, a ridge penalty and the weight of the prototypes.
    """
    ways, size = soft_labels.shape[1], count(soft_labels)
    sharp, soft, penalty, prototype_weight = settings.unbind()
    cosines = torch.tensordot(view_weights, geometry.cosines, 1)
    identity = identity_like(cosines)
    members = _memberships(geometry, soft_labels)
    labels = torch.cat([identity[:ways, :ways], soft_labels])
    others = cosines - EXCLUDED * identity

    # Neighbours, with a discount on hubs, which are near to everything.
    density = (DENSITY_SHARPNESS * others).logsumexp(1) / DENSITY_SHARPNESS
    neighbours = (NEAR_SHARPNESS * sharp * (others - HUB_DISCOUNT * density)).softmax(1)
    wide = (WIDE_SHARPNESS * soft * others).softmax(1)
    near = neighbours @ labels
    spread = neighbours @ (neighbours @ near)
    reached = neighbours[:ways] + neighbours[:ways] @ neighbours
    reached = (reached + reached @ neighbours @ neighbours)[:, ways:].T * size / TYPICAL_REACH

    # Class centres.
    sums = cosines @ members
    mass = members.sum(0) - members
    to_class = sums / mass
    intra_class_cosine = (members * to_class).sum(0) / members.sum(0)
    centre_length = ((members * (sums + members)).sum(0) / members.sum(0).square()).clamp(min=0) + MIN_LENGTH
    prototype_fit = (to_class[:ways] * identity[:ways, :ways]).sum(0)

    # The head, refitted to the prototypes and the soft labels by ridge regression.
    label_noise = [
        PROTOTYPE_NOISE / (prototype_weight * geometry.shots),
        CONFIDENT_LABEL_NOISE + 1 - soft_labels.square().sum(1),
    ]
    noise = MIN_NOISE + TYPICAL_PENALTY * penalty * torch.cat(label_noise)
    precision = torch.linalg.inv(cosines + KERNEL_BIAS + identity * (1 + noise))
    pivots = (precision * identity).sum(1, keepdim=True)
    refit = (labels - precision @ labels / pivots)[ways:]
    novelty = (1 / pivots - noise[:, None])[ways:]

    to_prototype, to_class = cosines[ways:, :ways], to_class[ways:]
    aligned = to_class * centre_length.rsqrt()
    classes = count(soft_labels.T)
    evidence = columns(
        GAIN * refit,
        GAIN * (refit - refit.amax(1, keepdim=True)),
        GAIN * (refit - (refit * soft_labels).sum(0) / (soft_labels.sum(0) + 1)),
        GAIN * near[ways:],
        GAIN * spread[ways:],
        GAIN * (wide @ labels)[ways:],
        (reached + MIN_REACH).log(),
        COSINE_GAIN * to_class,
        COSINE_GAIN * aligned,
        COSINE_GAIN * (aligned - aligned.amax(1, keepdim=True)),
        COSINE_GAIN * (to_class - intra_class_cosine),
        COSINE_GAIN * to_prototype,
        COSINE_GAIN * (to_prototype - to_prototype.mean(0)),
        COSINE_GAIN * intra_class_cosine,
        COSINE_GAIN * prototype_fit,
        ((soft_labels.sum(0) - soft_labels + PRIOR_COUNT) * classes / (size + PRIOR_COUNT * classes)).log(),
        (soft_labels.sum(0) + 1).log() - TYPICAL_LOG_COUNT,
        GAIN * density[ways:, None] - TYPICAL_DENSITY,
        COSINE_GAIN * (density[:ways] - (density[ways:] @ soft_labels) / (soft_labels.sum(0) + 1)),
        GAIN * novelty - TYPICAL_NOVELTY,
        (view_weights @ geometry.log_distances)[ways:, None],
        size.log() / 2 - TYPICAL_LOG_ROOT_SIZE,
    )
    return evidence, neighbours


def _memberships(geometry: Geometry, soft_labels: Tensor) -> Tensor:
    """[N + T, N]. A prototype counts for its shots, and a little of every point keeps an empty class defined."""
    return torch.cat([identity_like(soft_labels.T @ soft_labels) * geometry.shots, soft_labels]) + MIN_MEMBERSHIP
