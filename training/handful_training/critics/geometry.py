"""What a pile of targets says about itself, given a guess at its labels.

The points are the N class prototypes followed by the T targets, so the cost does not grow with the support. Every
measure of a target leaves that target's own guess out: a wrong guess must not be able to confirm itself.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.parts.layers import columns, count, identity_like, split_views

VIEW_MEASURES, PAIR_MEASURES, SHAPE = 11, 22, 4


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
    centre = torch.lerp(prototypes.mean(0), targets.mean(0), 0.5 * size / (size + 8))
    offsets = split_views(torch.cat([prototypes, targets]) - centre, views).transpose(0, 1)
    distances = offsets.square().mean(2) + 1e-3
    directions = offsets * (distances * offsets.shape[2]).rsqrt()[..., None]
    cosines = directions @ directions.transpose(1, 2)
    cosines = cosines * (1 - identity_like(cosines))
    squares = cosines.square()
    power = squares.mean((1, 2)) + 1e-4
    structure = columns(
        power.log(),
        (squares * cosines).mean((1, 2)) / power**1.5,
        distances[:, ways:].mean(1).log() - distances[:, :ways].mean(1).log(),
        4 * cosines[:, ways:, :ways].amax(2).mean(1),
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
    spread = (geometry.structure[:, :1] / 2).exp() + 0.02
    measures = torch.cat([geometry.structure, 4 * fit, fit / spread], 1)
    return torch.cat([3 * (measures - measures.mean(0)), 4 * fit[:, :1]], 1)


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
    others = cosines - 9 * identity

    # Neighbours, with points that are near to everything marked down.
    density = (8 * others).logsumexp(1) / 8
    neighbours = (20 * sharp * (others - density / 2)).softmax(1)
    wide = (6 * soft * others).softmax(1)
    near = neighbours @ labels
    spread = neighbours @ (neighbours @ near)
    reached = neighbours[:ways] + neighbours[:ways] @ neighbours
    reached = (reached + reached @ neighbours @ neighbours)[:, ways:].T * size / 4

    # Class centres.
    sums = cosines @ members
    mass = members.sum(0) - members
    to_class = sums / mass
    tightness = (members * to_class).sum(0) / members.sum(0)
    centre_length = ((members * (sums + members)).sum(0) / members.sum(0).square()).clamp(min=0) + 1e-2
    prototype_fit = (to_class[:ways] * identity[:ways, :ways]).sum(0)

    # The head, refitted to the prototypes and the guesses by ridge regression.
    noise = 0.05 + 0.5 * penalty * torch.cat([0.5 / (anchoring * geometry.shots), 1.5 - guess.square().sum(1)])
    precision = torch.linalg.inv(cosines + 0.2 + identity * (1 + noise))
    pivots = (precision * identity).sum(1, keepdim=True)
    refit = (labels - precision @ labels / pivots)[ways:]
    novelty = (1 / pivots - noise[:, None])[ways:]

    to_prototype, to_class = cosines[ways:, :ways], to_class[ways:]
    aligned = to_class * centre_length.rsqrt()
    evidence = columns(
        3 * refit,
        3 * (refit - refit.amax(1, keepdim=True)),
        3 * (refit - (refit * guess).sum(0) / (guess.sum(0) + 1)),
        3 * near[ways:],
        3 * spread[ways:],
        3 * (wide @ labels)[ways:],
        (reached + 0.05).log(),
        4 * to_class,
        4 * aligned,
        4 * (aligned - aligned.amax(1, keepdim=True)),
        4 * (to_class - tightness),
        4 * to_prototype,
        4 * (to_prototype - to_prototype.mean(0)),
        4 * tightness,
        4 * prototype_fit,
        ((guess.sum(0) - guess + 0.5) * count(guess.T) / (size + count(guess.T) / 2)).log(),
        (guess.sum(0) + 1).log() - 2,
        3 * density[ways:, None] - 2,
        4 * (density[:ways] - (density[ways:] @ guess) / (guess.sum(0) + 1)),
        3 * novelty - 1,
        (view_weights @ geometry.log_distances)[ways:, None],
        size.log() / 2 - 2,
    )
    return evidence, neighbours


def _memberships(geometry: Geometry, guess: Tensor) -> Tensor:
    """[N + T, N]. A prototype counts for its shots, and a little of every point keeps an empty class defined."""
    return torch.cat([identity_like(guess.T @ guess) * geometry.shots, guess]) + 1e-3
