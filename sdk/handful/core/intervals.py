"""Accuracy with a 95% interval, for one task and over many."""

import math
from collections import Counter
from statistics import NormalDist

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the one in typing.

Z = NormalDist().inv_cdf(0.975)


class Accuracy(TypedDict):
    correct: int
    total: int
    value: float
    low: float
    high: float


def accuracy(correct: int, total: int, *, design_effect: float = 1.0) -> Accuracy:
    """Wilson's score interval, as if there had been `total / design_effect` independent trials."""
    value = correct / total
    weight = Z**2 * design_effect / total
    centre = (value + weight / 2) / (1 + weight)
    margin = math.sqrt(value * (1 - value) * weight + weight**2 / 4) / (1 + weight)
    low = centre - margin if correct else 0.0
    high = centre + margin if correct < total else 1.0
    return Accuracy(correct=correct, total=total, value=value, low=low, high=high)


def describe(score: Accuracy) -> str:
    return f"{score['value']:.1%} (95% interval {score['low']:.1%} to {score['high']:.1%})"


def pooled_accuracy(scores: Counter[tuple[int, int]]) -> Accuracy:
    """The share of all targets that are right, from the number of tasks that had each (correct, total).

    Targets of one task share a support, so they succeed and fail together. The interval is widened by the
    design effect: the variance between tasks over the variance that independent targets would have.
    """
    correct = sum(right for right, _ in scores.elements())
    total = sum(targets for _, targets in scores.elements())
    if (tasks := scores.total()) < 2 or correct in (0, total):
        return accuracy(correct, total)
    mean = correct / total
    scatter = sum((right - mean * targets) ** 2 for right, targets in scores.elements())
    design_effect = tasks / (tasks - 1) * scatter / (total * mean * (1 - mean))
    return accuracy(correct, total, design_effect=max(design_effect, 1.0))
