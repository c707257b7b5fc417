"""Episodes, which are tasks as row numbers, and the seeded ones that accuracy is measured on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.integer]

NO_CLASS = -1
QUARTER_TURNS = 4
WAYS, SHOTS, TARGETS, TASKS = 5, (1, 5), 75, 100
SKEWED_CONCENTRATION, MAX_PRESENT, PRESENT_SHARE = 2.0, 2, Fraction(2, 5)


@dataclass(frozen=True)
class Episode:
    """Which rows of a set make a task, and their labels from 0. A target's label may be `NO_CLASS`."""

    support: Rows
    support_labels: Rows
    target: Rows
    target_labels: Rows
    mislabelled: int | None = None
    """The position of a support image whose label is wrong."""
    quarter_turns: Rows | None = None
    """Quarter turns for the images of each class."""

    @classmethod
    def of(cls, support: Sequence[Rows], target: Sequence[Rows], rng: np.random.Generator) -> "Episode":
        """From each class's examples and targets. The targets are shuffled."""
        order = rng.permutation(sum(map(len, target)))
        return cls(np.concatenate(support), _labels(support), np.concatenate(target)[order], _labels(target)[order])

    @property
    def ways(self) -> int:
        return int(self.support_labels.max()) + 1

    def with_strangers(self, strangers: Rows, rng: np.random.Generator) -> "Episode":
        target = np.concatenate([self.target, strangers])
        labels = np.concatenate([self.target_labels, np.full(len(strangers), NO_CLASS)])
        order = rng.permutation(len(target))
        return replace(self, target=target[order], target_labels=labels[order])


class Mix(StrEnum):
    """How the targets are spread over the classes."""

    EVEN = "even"
    SKEWED = "skewed"
    ABSENT = "absent"


def deal(
    classes: Sequence[Rows], shots: Sequence[int] | Rows, targets: Sequence[int] | Rows, rng: np.random.Generator
) -> Episode:
    """Take support, sorted by class, and shuffled targets from each class. A class gives at most what it has."""
    shuffled = [rng.permutation(rows) for rows in classes]
    support = [rows[:count] for rows, count in zip(shuffled, shots, strict=True)]
    target = [rows[start : start + count] for rows, start, count in zip(shuffled, shots, targets, strict=True)]
    return Episode.of(support, target, rng)


def choose(classes: Sequence[Rows], count: int, rng: np.random.Generator) -> list[Rows]:
    return [classes[number] for number in rng.choice(len(classes), count, replace=False)]


def log_uniform(low: int, high: int, rng: np.random.Generator) -> int:
    return int(np.clip(np.exp(rng.uniform(np.log(low), np.log(high + 1))), low, high))


def spread_evenly(targets: int, ways: int) -> Rows:
    return targets // ways + (np.arange(ways) < targets % ways)


def episodes(
    classes: Sequence[Rows],
    shots: int,
    mix: Mix | str,
    *,
    ways: int = WAYS,
    targets: int = TARGETS,
    count: int = TASKS,
    seed: int = 0,
) -> Iterator[Episode]:
    """The benchmark's tasks, from the rows of each class. Published figures depend on the order of the draws."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        sizes = _target_counts(Mix(mix), ways, targets, rng)
        yield deal(choose(classes, ways, rng), [shots] * ways, sizes, rng)


def _target_counts(mix: Mix, ways: int, targets: int, rng: np.random.Generator) -> Rows:
    if mix is Mix.EVEN:
        return spread_evenly(targets, ways)
    if mix is Mix.SKEWED:
        return rng.multinomial(targets, rng.dirichlet(np.full(ways, SKEWED_CONCENTRATION)))
    present = rng.choice(ways, rng.integers(1, min(MAX_PRESENT + 1, ways)), replace=False)
    return np.isin(np.arange(ways), present) * max(1, int(targets * PRESENT_SHARE))


def _labels(groups: Sequence[Rows]) -> Rows:
    return np.repeat(np.arange(len(groups)), [len(rows) for rows in groups])
