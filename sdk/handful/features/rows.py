"""One image's features, wherever they are kept."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from handful.core.records import UNNAMED_OUTPUT, Record, TrunkOutput

TrunkOutputs: TypeAlias = tuple[TrunkOutput, ...]

FEATURE_TYPE = np.dtype("<f4")
# No real feature comes near this, and larger ones overflow a model's sums.
MAX_FEATURE_VALUE = 1e6


class EmbedderRecord(Record):
    """What made some features."""

    name: str
    """Stands for the trunk, its weights, its precision on a CPU and the preprocessing."""
    fingerprint: str
    """Also stands for the kind of device, whose rounding differs."""
    outputs: TrunkOutputs

    @cached_property
    def width(self) -> int:
        return width_of(self.outputs)

    @cached_property
    def origin(self) -> str | None:
        """The pretrained network and the size at which it read the images. None for a trunk with its own weights."""
        match = re.fullmatch(r"(?!trunk-)([^+]+?)(?:\+.+)?-(\d+px)-\w+-\w+", self.name)
        return f"{match[1]}-{match[2]}" if match and self.outputs and self.outputs[0].name != UNNAMED_OUTPUT else None

    def matches(self, other: "EmbedderRecord") -> bool:
        return self.name == other.name or self.fingerprint == other.fingerprint

    def is_like(self, other: "EmbedderRecord") -> bool:
        """Whether outputs of the same name mean the same in both."""
        return self.matches(other) or (self.origin is not None and self.origin == other.origin)

    def narrowed(self, outputs: TrunkOutputs) -> "EmbedderRecord":
        return EmbedderRecord(name=self.name, fingerprint=self.fingerprint, outputs=outputs)

    def has(self, outputs: TrunkOutputs) -> bool:
        return outputs == self.outputs or columns_of(outputs, self.outputs) is not None


class FeatureRow(ABC):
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

    def fits(self, outputs: TrunkOutputs) -> bool:
        """Whether it has those outputs. A stranger's file may claim any embedder."""
        return self.embedder is not None and (self.embedder.has(outputs) or self.embedder.width == width_of(outputs))

    def select(self, outputs: TrunkOutputs) -> "FeatureRow":
        """Those outputs alone, found by name. It has to fit them."""
        record = self.embedder
        if record is None or not outputs or outputs == record.outputs or not record.has(outputs):
            return self
        return _SelectedRow(self, outputs)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy takes its values along, since a file may be gone or another on the far side."""
        return HeldRow, (np.array(self.values()), self.embedder)


class HeldRow(FeatureRow):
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


class _SelectedRow(FeatureRow):
    __slots__ = ("_digest", "_outputs", "_whole")

    def __init__(self, whole: FeatureRow, outputs: TrunkOutputs) -> None:
        self._whole, self._outputs = whole, outputs
        self._digest = row_digest(self.values())

    @property
    def embedder(self) -> EmbedderRecord | None:
        return self._whole.embedder and self._whole.embedder.narrowed(self._outputs)

    def values(self) -> np.ndarray:
        assert self._whole.embedder
        return self._whole.values()[columns_of(self._outputs, self._whole.embedder.outputs)]

    def digest(self) -> bytes:
        return self._digest


@lru_cache(maxsize=256)
def columns_of(wanted: TrunkOutputs, among: TrunkOutputs) -> np.ndarray | None:
    """None if one of them is not there."""
    starts = np.cumsum([0, *(output.width for output in among)])
    start_of = {(output.name, output.width): start for output, start in zip(among, starts, strict=False)}
    if not all((output.name, output.width) in start_of for output in wanted):
        return None
    return np.concatenate([start_of[output.name, output.width] + np.arange(output.width) for output in wanted])


def width_of(outputs: TrunkOutputs) -> int:
    return sum(output.width for output in outputs)


def vector_outputs(outputs: Sequence[TrunkOutput]) -> TrunkOutputs:
    """Those that make a row's vector."""
    return tuple([output for output in outputs if output.in_vectors] or outputs)


def vector_columns(outputs: Sequence[TrunkOutput]) -> tuple[np.ndarray, list[int]]:
    """The columns that make a row's vector, and the widths of its parts."""
    chosen = vector_outputs(outputs)
    is_chosen = np.repeat([output in chosen for output in outputs], [output.width for output in outputs])
    return np.flatnonzero(is_chosen), [output.width for output in chosen]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scaled to length 1 along the last axis. Zeros stay zeros."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=np.finfo(np.float32).tiny)


def row_digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()


def stack(rows: Sequence[FeatureRow], columns: slice | np.ndarray = np.s_[:]) -> np.ndarray:
    """The values of one or more rows. Only one row at a time is in memory beside the answer."""
    first = rows[0].values()[columns]
    stacked = np.empty((len(rows), *first.shape), first.dtype)
    for place, row in enumerate(rows):
        stacked[place] = row.values()[columns]
    return stacked


def are_plausible(values: np.ndarray) -> bool:
    """False for NaN too."""
    return bool(values.min(initial=0) > -MAX_FEATURE_VALUE and values.max(initial=0) < MAX_FEATURE_VALUE)
