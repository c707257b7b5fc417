"""The targets' features, dealt out so that neither their order nor their number matters."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from handful.features.rows import FeatureRow, stack


class Pile:
    """Each distinct row counts once, in the place of its last copy."""

    def __init__(self, rows: Sequence[FeatureRow]) -> None:
        self._rows = rows
        self.place_of: dict[bytes, int] = {row.digest(): place for place, row in enumerate(rows)}
        self.places = np.array([self.place_of[row.digest()] for row in rows], int)
        """For each row, the place that stands for it."""

    def passes(self, size: int) -> Iterator[tuple[list[int], np.ndarray]]:
        """Places and their values. They are dealt by digest, so each pass is a fair sample whatever the order."""
        ordered = [self.place_of[digest] for digest in sorted(self.place_of)]
        count = math.ceil(len(ordered) / size)
        for start in range(count):
            places = ordered[start::count]
            yield places, stack([self._rows[place] for place in places])
