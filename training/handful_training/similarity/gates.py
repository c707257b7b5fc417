"""Gates: how much each view counts in a task, from how well its similarities agree with the labels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful_training.parts.layers import GAIN, columns, count, mlp
from handful_training.similarity.points import Frame
from handful_training.similarity.regression import Evidence, Regression, bounded

LABEL_MEASURES = 9
MIN_POWER, MIN_SPREAD, MIN_WEIGHT, MIN_PRESENCE = 1e-3, 0.01, 1e-4, 1e-12


class Views(NamedTuple):
    """What is known of each view in a task."""

    embeddings: Tensor
    """[views, width]"""
    presence: Tensor
    weights: Tensor
    """[views], which sum to 1."""


class Gates(nn.Module):
    """A network over the set of views. It takes any number of them, in any order."""

    def __init__(self, measures: int, width: int) -> None:
        super().__init__()
        self.read = nn.Linear(2 * (measures + 1), width)
        self.compare = nn.Linear(3 * width, width)
        self.gate = mlp(width, width, 1, zero_output=True)

    def forward(self, views: Views, measures: Tensor, task: Tensor) -> tuple[Views, Tensor]:
        """New weights from `measures` [views, k], and a summary [width] of the views that now count."""
        measures = torch.cat([bounded(measures, 6), (views.weights[:, None] + MIN_WEIGHT).log() / 2 + 1.5], 1)
        even = views.presence / (views.presence.sum() + MIN_WEIGHT)
        hidden = functional.silu(
            self.read(torch.cat([measures, 2 * (measures - even @ measures)], 1)) + views.embeddings
        )
        hidden = hidden + self.compare(torch.cat([even @ hidden, views.weights @ hidden, task]))
        weights = weigh(GAIN * self.gate(hidden)[:, 0] + (views.weights + MIN_WEIGHT).log(), views.presence)
        return views._replace(weights=weights), weights @ hidden


def weigh(logits: Tensor, presence: Tensor) -> Tensor:
    return (logits + 2 * presence.clamp(min=MIN_PRESENCE).log()).softmax(0)


def spread_measure(frame: Frame) -> Tensor:
    return frame.relative_spread.log().clamp(min=-9)[:, None] / 2 + 0.5


def power_of(products: Tensor, lengths: Tensor) -> Tensor:
    """[views]: the root mean square of the centred inner products between different points, from [views, n, n]."""
    size, row_means = count(products[0]), products.mean(2)
    mean = row_means.mean(1)
    whole = torch.linalg.vector_norm(products, dim=(1, 2)).square()
    whole = whole - 2 * size * row_means.square().sum(1) + (size * mean).square()
    diagonal = lengths - 2 * row_means + mean[:, None]
    return ((whole - diagonal.square().sum(1)).clamp(min=0) / (size * (size - 1)).clamp(min=1) + MIN_POWER).sqrt()


@torch.no_grad()
def label_measures(
    products: Tensor, lengths: Tensor, power: Tensor, fit: Regression, held_out: Evidence, apart: Tensor
) -> Tensor:
    """[views, LABEL_MEASURES], from each view's inner products [views, n, n] and squared lengths [views, n].

    `apart` [n, n] is 0 between near-copies, whose likeness says nothing of a view's worth.
    """
    members = fit.labels * fit.masses[:, None]
    same = (members / (members.sum(0) + 1)) @ members.T * apart
    anyone = same.sum(1)[:, None] * fit.masses * apart
    known = same.sum() / (same.sum() + 0.1)
    errors = (fit.labels - (GAIN * held_out.pairs[..., 0]).softmax(1)) * members.sum(1, keepdim=True)
    means = [each / (each.sum() + MIN_WEIGHT) for each in (same, anyone, held_out.neighbours)]
    sums = [fit.dual @ fit.dual.T / fit.labels.sum().clamp(min=1), fit.precision / count(fit.labels)]
    sums.append(errors @ fit.dual.T * apart / members.sum())
    flat = torch.stack([*means, *sums]).flatten(1)
    same_class, any_class, neighbouring, fitted, complexity, helpful = flat @ products.flatten(1).T
    length = lengths @ same.sum(1) / (same.sum() + MIN_WEIGHT)
    within, overall = ((length - each).clamp(min=0) + MIN_SPREAD for each in (same_class, any_class))
    return columns(
        power.log() + 2,
        GAIN * (same_class - any_class),
        (same_class - any_class) / power,
        2 * (within / overall).log(),
        GAIN * neighbouring,
        neighbouring / power / 2,
        # The ratio by which MacKay's rule would multiply the view's weight.
        2 * known * ((fitted.clamp(min=0) + MIN_SPREAD) / (complexity.clamp(min=0) + MIN_SPREAD)).log(),
        known * torch.asinh(GAIN * GAIN * helpful),
        known,
    )
