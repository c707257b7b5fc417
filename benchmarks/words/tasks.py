"""Seeded tasks over named classes. Each holds one example of every class back, whether or not a method uses it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from handful_training.data.episodes import Mix, Rows, deal, episodes

WHOLE_PILE, LONE_TARGETS, FEW_PRESENT = 400, 4, 3


class Task(NamedTuple):
    classes: Rows
    """The set's number of each class."""
    examples: Rows
    targets: Rows
    truth: Rows
    transductive: bool


REAL: dict[str, Callable[[int], Rows]] = {
    "whole": lambda ways: np.full(ways, WHOLE_PILE // ways),
    "long tail": lambda ways: np.maximum(2, 45 // np.arange(1, ways + 1)),
    "few present": lambda ways: 30 * (np.arange(ways) < FEW_PRESENT),
    "alone": lambda ways: np.full(ways, LONE_TARGETS),
}
"""The targets of each class, when all of a set's classes are named."""
KINDS = (*map(str, Mix), *REAL)


def tasks(truth: Rows, kind: str, count: int) -> Iterator[Task]:
    """The piles of REAL are larger, so there are a quarter as many."""
    classes, rng = [np.flatnonzero(truth == number) for number in np.unique(truth)], np.random.default_rng(0)
    if kind in REAL:
        orders = [rng.permutation(len(classes)) for _ in range(max(2, count // 4))]
        drawn = (deal([classes[n] for n in order], [1] * len(order), REAL[kind](len(order)), rng) for order in orders)
    else:
        drawn = episodes(classes, 1, kind, ways=min(5, len(classes)), count=count)
    for each in drawn:
        yield Task(truth[each.support], each.support, each.target, each.target_labels, kind != "alone")
