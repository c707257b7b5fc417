"""The targets' features, dealt out so that neither their order nor their number matters."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from handful.features.rows import FeatureRow, stack

FEW_BESIDE_KEPT = 16
"""Targets this many times fewer than a kept pile would hardly change what it taught, so it is not read again."""


class Passes(NamedTuple):
    """How a head that keeps a pile gets through new targets."""

    sample: list[int]
    """The places that it reads together. There are none if what it kept will do."""
    filling: list[int]
    """The numbers of the kept pile's rows that fill up that pass."""
    others: list[list[int]]
    """The other places, each of which is answered by itself."""


class Pile:
    """Each distinct row counts once, in the place of its last copy."""

    def __init__(self, rows: Sequence[FeatureRow]) -> None:
        self.rows = rows
        self.place_of: dict[bytes, int] = {row.digest(): place for place, row in enumerate(rows)}
        self.places = np.array([self.place_of[row.digest()] for row in rows], int)
        """For each row, the place that stands for it."""
        self.ordered = [self.place_of[digest] for digest in sorted(self.place_of)]
        """By digest, so any run of them is a fair sample, whatever the order of the rows."""

    def shared_with(self, others: Sequence[FeatureRow]) -> tuple[list[int], np.ndarray]:
        """The images that are among `others` too: their places here, and their numbers there."""
        shared = {self.place_of[digest]: n for n, row in enumerate(others) if (digest := row.digest()) in self.place_of}
        return list(shared), np.array([*shared.values()], int)

    def reading(self, kept: Sequence[FeatureRow], size: int, transductive: bool) -> Passes:
        sample, filling, others = [], [], self.ordered
        if transductive and FEW_BESIDE_KEPT * len(others) > len(kept):
            sample, others = others[:size], others[size:]
            filling = [n for n, row in enumerate(kept) if row.digest() not in self.place_of][: size - len(sample)]
        return Passes(sample, filling, [others[start : start + size] for start in range(0, len(others), size)])

    def values(self, places: Sequence[int]) -> np.ndarray:
        return stack([self.rows[place] for place in places])

    def passes(self, size: int) -> Iterator[tuple[list[int], np.ndarray]]:
        """Places and their values, in passes of even size."""
        count = math.ceil(len(self.ordered) / size)
        for start in range(count):
            yield self.ordered[start::count], self.values(self.ordered[start::count])
