"""Accuracy with a 95% interval, for one task and over many."""

import math
from dataclasses import dataclass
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


@dataclass
class PooledAccuracy:
    """The share of all targets that are right, kept as running sums.

    Targets of one task share a support, so they succeed and fail together. The interval is widened by the
    design effect: the variance between tasks over the variance that independent targets would have.
    """

    tasks: int = 0
    correct: int = 0
    total: int = 0
    correct_squared: int = 0
    total_squared: int = 0
    correct_by_total: int = 0

    def add(self, correct: int, total: int) -> None:
        self.tasks += 1
        self.correct += correct
        self.total += total
        self.correct_squared += correct**2
        self.total_squared += total**2
        self.correct_by_total += correct * total

    def result(self) -> Accuracy:
        if self.tasks < 2 or self.correct in (0, self.total):
            return accuracy(self.correct, self.total)
        mean = self.correct / self.total
        scatter = self.correct_squared - 2 * mean * self.correct_by_total + mean**2 * self.total_squared
        design_effect = self.tasks / (self.tasks - 1) * scatter / (self.total * mean * (1 - mean))
        return accuracy(self.correct, self.total, design_effect=max(design_effect, 1.0))
