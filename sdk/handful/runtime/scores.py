"""What a bundle's graphs say of a pile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.features.rows import HeldRow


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


class Summary(HeldRow):
    """What a second look needs of a target. It goes by the target's own digest, which no rounding has touched."""

    __slots__ = ()

    def __init__(self, values: np.ndarray, digest: bytes) -> None:
        self._values, self._embedder, self._digest = values, None, digest
