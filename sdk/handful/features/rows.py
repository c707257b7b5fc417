"""One image's features, wherever they are kept."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from handful.bundle.manifest import Record, TrunkOutput

FEATURE_TYPE = np.dtype("<f4")
# No real feature comes near this, and larger ones overflow a model's sums.
MAX_FEATURE_VALUE = 1e6


class EmbedderRecord(Record):
    """What made some features."""

    name: str
    """Stands for the trunk, its weights, its precision on a CPU and the preprocessing."""
    fingerprint: str
    """Also stands for the kind of device, whose rounding differs."""
    outputs: tuple[TrunkOutput, ...]

    @cached_property
    def width(self) -> int:
        return sum(output.width for output in self.outputs)

    def matches(self, other: "EmbedderRecord") -> bool:
        return self.name == other.name or self.fingerprint == other.fingerprint


class Row(ABC):
    """It never changes. There may be millions, so it is small."""

    __slots__ = ()

    @property
    @abstractmethod
    def embedder(self) -> EmbedderRecord | None:
        """None for the pixels that a model without a trunk reads."""

    @abstractmethod
    def values(self) -> np.ndarray:
        """Raises TaskError if the file that keeps them is damaged."""

    def digest(self) -> bytes:
        return row_digest(self.values())

    def fits(self, embedder: EmbedderRecord) -> bool:
        """Whether it has the width of that embedder's rows. A stranger's file may claim any embedder."""
        return self.embedder is not None and self.embedder.width == embedder.width

    def __reduce__(self) -> tuple[object, ...]:
        """A copy takes its values along, since a file may be gone or another on the far side."""
        return HeldRow, (np.array(self.values()), self.embedder)


class HeldRow(Row):
    """In memory."""

    __slots__ = ("_digest", "_embedder", "_values")

    def __init__(self, values: np.ndarray, embedder: EmbedderRecord | None) -> None:
        self._values, self._embedder, self._digest = values, embedder, row_digest(values)

    @property
    def embedder(self) -> EmbedderRecord | None:
        return self._embedder

    def values(self) -> np.ndarray:
        return self._values

    def digest(self) -> bytes:
        return self._digest


def vector_columns(outputs: Sequence[TrunkOutput]) -> tuple[np.ndarray, list[int]]:
    """The columns that make a row's vector, and the widths of its parts."""
    chosen = [output for output in outputs if output.in_vectors] or outputs
    is_chosen = np.repeat([output in chosen for output in outputs], [output.width for output in outputs])
    return np.flatnonzero(is_chosen), [output.width for output in chosen]


def row_digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()


def stack(rows: Sequence[Row], columns: slice | np.ndarray = np.s_[:]) -> np.ndarray:
    """The values of one or more rows. Only one row at a time is in memory beside the answer."""
    first = rows[0].values()[columns]
    stacked = np.empty((len(rows), *first.shape), first.dtype)
    for place, row in enumerate(rows):
        stacked[place] = row.values()[columns]
    return stacked


def are_plausible(values: np.ndarray) -> bool:
    """False for NaN too."""
    return bool(values.min(initial=0) > -MAX_FEATURE_VALUE and values.max(initial=0) < MAX_FEATURE_VALUE)
