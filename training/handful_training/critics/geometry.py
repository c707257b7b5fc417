"""What a pile of targets says about itself, given a guess at its labels.

The points are the N class prototypes followed by the T targets, so the cost does not grow with the support. Every
measure of a target leaves that target's own guess out: a wrong guess must not be able to confirm itself.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.backbones.ridge import KERNEL_BIAS, LEAST_DISTANCE
from handful_training.parts.layers import EXCLUDED, GAIN, columns, count, identity_like, split_views

VIEW_MEASURES, PAIR_MEASURES, SHAPE = 11, 22, 4

PILE_SAY, HALF_HEARD = 0.5, 8
"""The most that the targets count in the centre, and the size of a pile that counts for half of that."""
DENSITY_SHARPNESS, NEAR_SHARPNESS, WIDE_SHARPNESS, HUB_DISCOUNT = 8, 20, 6, 0.5
LEAST_NOISE, USUAL_PENALTY, PROTOTYPE_NOISE, SURE_GUESS_NOISE = 0.05, 0.5, 0.5, 0.5
"""Of the refitted ridge regression. A guess that is spread over the classes has up to 1 more."""
PRIOR_COUNT = 0.5
"""Of each class, in its estimated share of the pile."""

# Floors, which keep logarithms and quotients finite.
LEAST_POWER, LEAST_SPREAD, LEAST_LENGTH, LEAST_REACH, LEAST_MEMBERSHIP = 1e-4, 0.02, 1e-2, 0.05, 1e-3
# The critic's layers read each measure at about unit size and around 0. Trained weights depend on these.
COSINE_GAIN, USUAL_REACH = 4, 4
USUAL_LOG_COUNT, USUAL_DENSITY, USUAL_NOVELTY, USUAL_LOG_ROOT_SIZE = 2, 2, 1, 2


class Geometry(NamedTuple):
    cosines: Tensor
    """[views, N + T, N + T], with a zero diagonal."""
    log_distances: Tensor
    """[views, N + T]: from the centre."""
    shots: Tensor
    """[N]"""
    structure: Tensor
    """[views, 4]: how clustered each view is, whatever the labels."""


def measure_geometry(prototypes: Tensor, shots: Tensor, targets: Tensor, views: int) -> Geometry:
    ways, size = prototypes.shape[0], count(targets)
    # The prototypes keep half of the say, or a pile of one class would be centred on itself and lose what it shares.
    centre = torch.lerp(prototypes.mean(0), targets.mean(0), PILE_SAY * size / (size + HALF_HEARD))
    offsets = split_views(torch.cat([prototypes, targets]) - centre, views).transpose(0, 1)
    distances = offsets.square().mean(2) + LEAST_DISTANCE
    directions = offsets * (distances * offsets.shape[2]).rsqrt()[..., None]
    cosines = directions @ directions.transpose(1, 2)
    cosines = cosines * (1 - identity_like(cosines))
    squares = cosines.square()
    power = squares.mean((1, 2)) + LEAST_POWER
    structure = columns(
        power.log(),
        (squares * cosines).mean((1, 2)) / power.sqrt() ** 3,
        distances[:, ways:].mean(1).log() - distances[:, :ways].mean(1).log(),
        COSINE_GAIN * cosines[:, ways:, :ways].amax(2).mean(1),
    )
    return Geometry(cosines, distances.log(), shots, structure)


def measure_views(geometry: Geometry, guess: Tensor, neighbours: Tensor) -> Tensor:
    """How well each view agrees with `guess` [T, N] and with the neighbours found so far: [views, VIEW_MEASURES]."""
    ways, size = guess.shape[1], count(guess)
    members = _memberships(geometry, guess)
    members = members / members.sum(0)
    same_class = members @ (members * guess.sum(0) / size).T
    to_prototype = (geometry.cosines[:, ways:, :ways] * (guess - guess.mean(1, keepdim=True))).sum((1, 2)) / size
    agreement = geometry.cosines.flatten(1) @ torch.stack([same_class.flatten(), neighbours.flatten()], 1)
    fit = columns(agreement[:, 0], agreement[:, 1] / count(neighbours), to_prototype)
    spread = (geometry.structure[:, :1] / 2).exp() + LEAST_SPREAD
    measures = torch.cat([geometry.structure, COSINE_GAIN * fit, fit / spread], 1)
    return torch.cat([GAIN * (measures - measures.mean(0)), COSINE_GAIN * fit[:, :1]], 1)


def measure_pairs(geometry: Geometry, view_weights: Tensor, shape: Tensor, guess: Tensor) -> tuple[Tensor, Tensor]:
    """Evidence for each target and class [T, N, PAIR_MEASURES], and each point's neighbours [N + T, N + T].

    `shape` holds learned, positive settings: two sharpnesses, a ridge penalty and the weight of the prototypes.
    """
    ways, size = guess.shape[1], count(guess)
    sharp, soft, penalty, anchoring = shape.unbind()
    cosines = torch.tensordot(view_weights, geometry.cosines, 1)
    identity = identity_like(cosines)
    members = _memberships(geometry, guess)
    labels = torch.cat([identity[:ways, :ways], guess])
    others = cosines - EXCLUDED * identity

    # Neighbours, with points that are near to everything marked down.
    density = (DENSITY_SHARPNESS * others).logsumexp(1) / DENSITY_SHARPNESS
    neighbours = (NEAR_SHARPNESS * sharp * (others - HUB_DISCOUNT * density)).softmax(1)
    wide = (WIDE_SHARPNESS * soft * others).softmax(1)
    near = neighbours @ labels
    spread = neighbours @ (neighbours @ near)
    reached = neighbours[:ways] + neighbours[:ways] @ neighbours
    reached = (reached + reached @ neighbours @ neighbours)[:, ways:].T * size / USUAL_REACH

    # Class centres.
    sums = cosines @ members
    mass = members.sum(0) - members
    to_class = sums / mass
    tightness = (members * to_class).sum(0) / members.sum(0)
    centre_length = ((members * (sums + members)).sum(0) / members.sum(0).square()).clamp(min=0) + LEAST_LENGTH
    prototype_fit = (to_class[:ways] * identity[:ways, :ways]).sum(0)

    # The head, refitted to the prototypes and the guesses by ridge regression.
    doubts = [PROTOTYPE_NOISE / (anchoring * geometry.shots), SURE_GUESS_NOISE + 1 - guess.square().sum(1)]
    noise = LEAST_NOISE + USUAL_PENALTY * penalty * torch.cat(doubts)
    precision = torch.linalg.inv(cosines + KERNEL_BIAS + identity * (1 + noise))
    pivots = (precision * identity).sum(1, keepdim=True)
    refit = (labels - precision @ labels / pivots)[ways:]
    novelty = (1 / pivots - noise[:, None])[ways:]

    to_prototype, to_class = cosines[ways:, :ways], to_class[ways:]
    aligned = to_class * centre_length.rsqrt()
    evidence = columns(
        GAIN * refit,
        GAIN * (refit - refit.amax(1, keepdim=True)),
        GAIN * (refit - (refit * guess).sum(0) / (guess.sum(0) + 1)),
        GAIN * near[ways:],
        GAIN * spread[ways:],
        GAIN * (wide @ labels)[ways:],
        (reached + LEAST_REACH).log(),
        COSINE_GAIN * to_class,
        COSINE_GAIN * aligned,
        COSINE_GAIN * (aligned - aligned.amax(1, keepdim=True)),
        COSINE_GAIN * (to_class - tightness),
        COSINE_GAIN * to_prototype,
        COSINE_GAIN * (to_prototype - to_prototype.mean(0)),
        COSINE_GAIN * tightness,
        COSINE_GAIN * prototype_fit,
        ((guess.sum(0) - guess + PRIOR_COUNT) * count(guess.T) / (size + PRIOR_COUNT * count(guess.T))).log(),
        (guess.sum(0) + 1).log() - USUAL_LOG_COUNT,
        GAIN * density[ways:, None] - USUAL_DENSITY,
        COSINE_GAIN * (density[:ways] - (density[ways:] @ guess) / (guess.sum(0) + 1)),
        GAIN * novelty - USUAL_NOVELTY,
        (view_weights @ geometry.log_distances)[ways:, None],
        size.log() / 2 - USUAL_LOG_ROOT_SIZE,
    )
    return evidence, neighbours


def _memberships(geometry: Geometry, guess: Tensor) -> Tensor:
    """[N + T, N]. A prototype counts for its shots, and a little of every point keeps an empty class defined."""
    return torch.cat([identity_like(guess.T @ guess) * geometry.shots, guess]) + LEAST_MEMBERSHIP
