"""Kernel ridge regression on labelled points, and the evidence that it gives on each image and class.

The labelled points are the support, or the support with a softly labelled pile. Evidence on one of them leaves out its
own label and those of its near-copies. So it is the same kind of evidence as on a new image, and a wrong label cannot
confirm itself.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.parts.layers import GAIN, columns, identity_like
from handful_training.similarity.copies import Copies

USUAL_SETTINGS = {
    "softening": 0.1,
    "wide weight": 0.3,
    "wide sharpness": 2,
    "narrow weight": 0.1,
    "narrow sharpness": 8,
    "neighbour sharpness": 14,
    "hub discount": 0.5,
}
"""A network multiplies each by a factor for the task."""
SETTINGS, MAX_LOG_FACTOR, MAX_SHARPNESS = len(USUAL_SETTINGS), 2.5, 30
KERNEL_BIAS, MIN_NOISE = 0.2, 0.02
PAIR_MEASURES, POINT_MEASURES = 19, 7
SCORE, CLASS_MEAN, VOTES = 0, 2, 13
"""The places of three of the pair measures."""
DENSITY_SHARPNESS = 8
STIFFNESS = 2
"""Keeps the offset of doubtful copies small."""
# Floors, which keep logarithms and quotients finite.
MIN_MASS, MIN_LENGTH, MIN_VARIANCE, MIN_SHARE = 1e-3, 0.02, 0.01, 1e-3


class Likeness(NamedTuple):
    """Of m images with n labelled points."""

    cosines: Tensor
    """[m, n]. Short vectors are not stretched all the way, so a view of one dimension keeps its order."""
    distances: Tensor
    """[m, n]: half of the squared distance between those directions."""
    wide: Tensor
    narrow: Tensor
    """[m, n] each: two Gaussian kernels, for the looks of a class and for near-copies."""
    own_cosine: Tensor
    """[m]"""


class Regression(NamedTuple):
    settings: Tensor
    lengths: Tensor
    """[n]: the points' squared lengths."""
    labels: Tensor
    """[n, N]"""
    masses: Tensor
    """[n]: how much each point counts in means and among neighbours."""
    noise: Tensor
    """[n]: the penalty on each point."""
    precision: Tensor
    """[n, n]: the inverse of the penalised kernel matrix."""
    dual: Tensor
    """[n, N]"""
    crowding: Tensor
    """[n]: each point's closeness to all others. Such hubs count for less as neighbours."""
    smoothed: Tensor
    """[n, N]: the labels of each point's neighbours."""
    compactness: Tensor
    """[N]: the squared length of each class's mean direction."""


class Evidence(NamedTuple):
    pairs: Tensor
    """[m, N, PAIR_MEASURES]. The first measure is the regression's score."""
    points: Tensor
    """[m, POINT_MEASURES]"""
    neighbours: Tensor
    """[m, n], whose rows sum to 1."""
    smoother: Tensor
    """[m, n]: the weight of each labelled point in each image's scores."""


def settings_from(log_factors: Tensor) -> Tensor:
    return bounded(log_factors, MAX_LOG_FACTOR).exp() * log_factors.new_tensor(list(USUAL_SETTINGS.values()))


def bounded(values: Tensor, limit: float) -> Tensor:
    return limit * (values / limit).tanh()


def likeness(products: Tensor, lengths: Tensor, point_lengths: Tensor, settings: Tensor) -> Likeness:
    """From the inner products [m, n], and the squared lengths [m] and [n]."""
    softening, _, wide_sharpness, _, narrow_sharpness, *_ = settings.unbind()
    ours, theirs = lengths + softening, point_lengths + softening
    cosines = products * ours.rsqrt()[:, None] * theirs.rsqrt()
    distances = ((lengths / ours / 2)[:, None] + point_lengths / theirs / 2 - cosines).clamp(min=0)
    wide, narrow = (-wide_sharpness * distances).exp(), (-bounded(narrow_sharpness, MAX_SHARPNESS) * distances).exp()
    return Likeness(cosines, distances, wide, narrow, lengths / ours)


def regress(
    products: Tensor, lengths: Tensor, labels: Tensor, masses: Tensor, noise: Tensor, settings: Tensor
) -> tuple[Regression, Likeness]:
    alike = likeness(products, lengths, lengths, settings)
    identity, noise = identity_like(products), MIN_NOISE + noise
    precision = torch.linalg.inv(_kernel(alike, settings) + identity * noise)
    closeness = ((-DENSITY_SHARPNESS * alike.distances).exp() * (1 - identity)) @ masses
    crowding = (closeness + MIN_MASS**2).log() / DENSITY_SHARPNESS
    near = _nearness(alike, settings) * (1 - identity)
    members = labels * masses[:, None]
    compactness = (members * (alike.cosines @ members)).sum(0) / (members.sum(0) + MIN_MASS).square()
    smoothed = _neighbours(near, masses, crowding, settings) @ labels
    dual = precision @ labels
    return Regression(settings, lengths, labels, masses, noise, precision, dual, crowding, smoothed, compactness), alike


def evidence_on_new(fit: Regression, alike: Likeness, copies: Copies | None = None) -> Evidence:
    return _evidence(fit, alike, _kernel(alike, fit.settings) @ fit.precision, copies)


def evidence_on_own(fit: Regression, alike: Likeness, copies: Copies) -> Evidence:
    """On the labelled points themselves, each of which is among its `copies`. `alike` is what `regress` gave."""
    return _evidence(fit, alike, identity_like(fit.precision) - fit.noise[:, None] * fit.precision, copies)


def _evidence(fit: Regression, alike: Likeness, smoother: Tensor, copies: Copies | None) -> Evidence:
    _, wide_weight, _, narrow_weight, _, sharpness, _ = fit.settings.unbind()
    members, linear = fit.labels * fit.masses[:, None], alike.cosines @ fit.dual
    apart, of_copies = torch.ones_like(smoother), torch.zeros_like(linear)
    if copies is not None:
        # The copies share an offset that is free to explain their labels. For one point, that is leaving it out.
        shared = copies.all @ fit.precision
        shared = shared / ((shared * copies.all).sum(1) + STIFFNESS * (1 - copies.all.amax(1)) + MIN_MASS**2)[:, None]
        smoother = smoother - (smoother * copies.all).sum(1, keepdim=True) * shared
        linear = linear - (alike.cosines * shared).sum(1, keepdim=True) * (copies.all @ fit.dual)
        apart, of_copies = 1 - copies.all, copies.others @ fit.labels
    near, mass = _nearness(alike, fit.settings) * apart, apart @ members + MIN_MASS
    sums, wide = (alike.cosines * apart) @ members, (alike.wide * apart) @ members
    scores, mean_cosine = smoother @ fit.labels, sums / mass
    aligned = mean_cosine * (fit.compactness.clamp(min=0) + MIN_LENGTH).rsqrt()
    nearest = (near @ fit.labels).clamp(min=MIN_MASS**4).log() / bounded(sharpness, MAX_SHARPNESS)
    nearest = 1 + nearest.clamp(min=-1.5)
    strongest = (smoother.clamp(min=0).square() @ fit.labels + MIN_MASS).sqrt()
    neighbours = _neighbours(near, fit.masses, fit.crowding, fit.settings)
    votes = neighbours @ fit.labels
    absolute = torch.stack([scores, linear, aligned, nearest, strongest], 2)
    others = columns(
        GAIN * mean_cosine,
        GAIN * (mean_cosine - fit.compactness / 2),
        GAIN * GAIN * (wide / mass - (wide.sum(1) / mass.sum(-1))[:, None]),
        GAIN * votes,
        (votes + MIN_SHARE).log() / GAIN + 1,
        GAIN * neighbours @ fit.smoothed,
        (mass + 1).log() / 2 - 1,
        ((mass + 1) / (mass + 1).mean(-1, keepdim=True)).log(),
        GAIN * of_copies / (of_copies.sum(1, keepdim=True) + 1),
    )
    pairs = torch.cat([GAIN * absolute, GAIN * (absolute - absolute.amax(1, keepdim=True)), others], 2)

    explained = (smoother * _kernel(alike, fit.settings)).sum(1)
    prior = alike.own_cosine + wide_weight + narrow_weight + KERNEL_BIAS
    points = columns(
        ((1 - explained / prior).clamp(min=0) + MIN_VARIANCE).log() + 1,
        ((neighbours * alike.distances).sum(1) + MIN_VARIANCE).log() + 1,
        ((alike.narrow * apart) @ fit.masses + MIN_VARIANCE).log() / 2 + 1,
        (of_copies.sum(1) + 1).log(),
        GAIN * (neighbours @ fit.crowding) + 1,
        GAIN * (1 - votes.sum(1)),
        GAIN * (1 - scores.sum(1)),
    )
    return Evidence(pairs, points, neighbours, smoother)


def _kernel(alike: Likeness, settings: Tensor) -> Tensor:
    return alike.cosines + settings[1] * alike.wide + settings[3] * alike.narrow + KERNEL_BIAS


def _nearness(alike: Likeness, settings: Tensor) -> Tensor:
    return (-bounded(settings[5], MAX_SHARPNESS) * alike.distances.clamp(max=1.2)).exp()


def _neighbours(near: Tensor, masses: Tensor, crowding: Tensor, settings: Tensor) -> Tensor:
    discount = bounded(settings[5], MAX_SHARPNESS) * bounded(settings[6], 1)
    weights = near * (masses * (-bounded(discount * (crowding - crowding.mean()), 5)).exp())
    # In logarithms, since the square of so small a sum would underflow in the gradient.
    return weights * (-weights.sum(1, keepdim=True).clamp(min=MIN_MASS**7).log()).exp()
