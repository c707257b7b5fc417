"""What a bundle's graphs say of a pile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.features.rows import HeldRow

LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, eq=False)
class Scores:
    """Probabilities for T targets and N classes, before and after the pile is read. If it is not, they are the same."""

    before: np.ndarray  # [T, N]
    after: np.ndarray  # [T, N]
    unknown_before: np.ndarray | None  # [T]
    unknown: np.ndarray | None  # [T]
    nearest: np.ndarray  # [T, NEAREST]: support rows, or NOBODY
    maps: np.ndarray | None = None  # [T, rows, columns]
    summaries: np.ndarray | None = None  # [T]: until the second look, a Summary, or None for one of the examples

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        names = [name for name, values in vars(parts[0]).items() if values is not None]
        return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def at(self, places: np.ndarray) -> "Scores":
        """Those of some of the targets."""
        return replace(self, **{name: values[places] for name, values in vars(self).items() if values is not None})

    def without(self, column: int) -> "Scores":
        """Count that class's probability as `unknown`, and share the rest out among the other classes."""
        before, unknown_before = _without(column, self.before, self.unknown_before)
        after, unknown = _without(column, self.after, self.unknown)
        return replace(self, before=before, after=after, unknown_before=unknown_before, unknown=unknown)


def _without(column: int, probabilities: np.ndarray, unknown: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    others = np.delete(probabilities, column, axis=1).astype(float) + LEAST_PROBABILITY
    known = others.sum(1) * (1 if unknown is None else 1 - unknown)
    return others / others.sum(1, keepdims=True), (1 - known).clip(0, 1)


class Summary(HeldRow):
    """What a second look needs of a target. It goes by the target's own digest, which no rounding has touched."""

    __slots__ = ()

    def __init__(self, values: np.ndarray, digest: bytes) -> None:
        self._values, self._embedder, self._digest = values, None, digest
