"""`Features`: what a model reads of some images, as a value that people can hold."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from handful.core.errors import TaskError
from handful.core.files import expand_home
from handful.core.records import TrunkOutput
from handful.core.wording import counted
from handful.features.file import open_rows, save_rows
from handful.features.mapped import shared_window, unchecked_columns
from handful.features.rows import (
    FEATURE_TYPE,
    MAX_FEATURE_VALUE,
    EmbedderRecord,
    FeatureRow,
    HeldRow,
    are_plausible,
    columns_of,
    stack,
    vector_columns,
)


class Features:
    """A row of features for each image, from `model.embed`. They work wherever those images do, and never change.

    Indexing and joining copy no row, and the rows of a file or of a large pile stay on disk until they are read.
    """

    def __init__(
        self,
        record: EmbedderRecord,
        names: Sequence[str],
        rows: Sequence[FeatureRow],
        errors: Mapping[str, str] | None = None,
    ) -> None:
        self.names = list(names)
        self.embedder = record.name
        """Names the trunk, its weights and the preprocessing. Models with the same embedder share features."""
        self.errors = dict(errors or {})
        """Why each image that `on_error="skip"` left out was left out, by name."""
        self.record, self.rows = record, rows  # Internal.
        self._searched: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Features":
        """Open what `save` wrote. Only the names are read now."""
        path = expand_home(Path(path))
        try:
            index, rows = open_rows(path.open("rb"), str(path))
        except OSError as error:
            raise TaskError(f"the features {path} cannot be read: {str(error.strerror).lower()}") from error
        return cls(index.embedder, index.names, rows, index.errors)

    @classmethod
    def from_array(
        cls, vectors: ArrayLike | Mapping[str, ArrayLike], names: Sequence[str] | None = None, embedder: str = "own"
    ) -> "Features":
        """Your own embeddings, as [images, d] or as `{output: [images, d]}`. No trunk runs on them.

        Features can be used together only if they have the same `embedder` name and outputs.
        """
        given = vectors if isinstance(vectors, Mapping) else {"vector": vectors}
        try:
            parts = [np.asarray(part, FEATURE_TYPE) for part in given.values()]
            values = np.concatenate(parts, axis=1)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TaskError(f"the vectors must be numbers, with a row for each image: {error}") from error
        if any(part.ndim != 2 or not part.size for part in parts):
            raise TaskError(f"the vectors have the shape {values.shape}: give a row for each image, as [images, d]")
        if not are_plausible(values):
            raise TaskError(f"the vectors must be finite and under {MAX_FEATURE_VALUE:g}: replace or rescale them")
        names = list(map(str, range(len(values)) if names is None else names))
        if len(names) != len(values):
            raise TaskError(f"there are {len(names):,} names for {len(values):,} vectors: give one for each")
        outputs = tuple(
            TrunkOutput(name=str(name), width=part.shape[1], in_vectors=True)
            for name, part in zip(given, parts, strict=True)
        )
        record = EmbedderRecord(name=str(embedder), fingerprint=f"given by {embedder}", outputs=outputs)
        return cls(record, names, [HeldRow(row, record) for row in values])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file, whole or not at all. Earlier features are replaced, and no other file is."""
        save_rows(path, self.record, zip(self.names, self.rows, strict=True), self.errors)

    @classmethod
    def join(cls, parts: Iterable["Features"]) -> "Features":
        """One after another, as `+` does for two."""
        parts = list(parts)
        if not parts or not all(isinstance(part, Features) for part in parts):
            raise TaskError("only Features can be joined, and at least one: make them with model.embed")
        first = parts[0]
        if other := next(
            (
                part
                for part in parts
                if not first.record.matches(part.record) or first.record.outputs != part.record.outputs
            ),
            None,
        ):
            raise TaskError(
                f"features of the embedders {first.embedder} and {other.embedder} cannot be joined:"
                " embed all the images with one model"
            )
        return cls(
            first.record,
            [name for part in parts for name in part.names],
            [row for part in parts for row in part.rows],
            {name: error for part in parts for name, error in part.errors.items()},
        )

    def __add__(self, other: "Features") -> "Features":
        return self.join([self, other]) if isinstance(other, Features) else NotImplemented

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        """That of `numpy.asarray(features)`."""
        return len(self), self.record.width

    def __getitem__(self, key: Any) -> "Features":
        """By position, slice, name, a list of positions or names, or a mask. The answer is Features again."""
        places = self._places(key)
        return Features(self.record, [self.names[place] for place in places], [self.rows[place] for place in places])

    def __iter__(self) -> Iterator["Features"]:
        return (self[place] for place in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._place_of

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """float32 [images, width]: all that the model reads. A run of a file's rows is a read-only memory map."""
        mapped = shared_window(self.rows) if self.rows else None
        if mapped is not None:
            return np.array(mapped, dtype, copy=copy)
        if copy is False:
            raise ValueError("these features do not lie together in one file, so their array is a copy")
        return np.asarray(self._columns(np.s_[:]), dtype)

    @property
    def outputs(self) -> Mapping[str, np.ndarray]:
        """The trunk's outputs by name, each [images, its width]. Side by side, they are the whole array."""
        return _Outputs(self)

    @cached_property
    def vectors(self) -> np.ndarray:
        """float32 [images, d], of unit length: a compact summary for search, clustering and plots."""
        columns, widths = vector_columns(self.record.outputs)
        vectors = self._columns(columns)
        for part in [*np.split(vectors, np.cumsum(widths[:-1], dtype=int), 1), vectors]:
            part /= _lengths(part)[:, None]
        return vectors

    def products(self, output: TrunkOutput, direction: np.ndarray) -> np.ndarray:
        """Internal: of `direction` with each image's output, at unit length. The output stays in memory after this."""
        if output.name not in self._searched:
            columns = columns_of((output,), self.record.outputs)
            assert columns is not None
            values = unchecked_columns(self.rows, slice(columns[0], columns[-1] + 1))
            self._searched[output.name] = values, _lengths(values)
        values, lengths = self._searched[output.name]
        return values @ direction / lengths

    def __repr__(self) -> str:
        return f"<handful.Features of {counted(len(self), 'image')} by {self.embedder}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Features, (self.record, self.names, self.rows, self.errors)

    def _columns(self, columns: slice | np.ndarray) -> np.ndarray:
        return stack(self.rows, columns) if self.rows else np.empty(self.shape, FEATURE_TYPE)[:, columns]

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return {name: place for place, name in reversed(list(enumerate(self.names)))}

    def _places(self, key: Any) -> Sequence[int]:
        if isinstance(key, tuple):  # scikit-learn asks for X[rows, ...].
            if len(key) != 2 or not (key[1] is ... or (isinstance(key[1], slice) and key[1] == np.s_[:])):
                raise IndexError("Features are indexed by image, with a list for several: numpy.asarray gives columns")
            key = key[0]
        everything = range(len(self))
        if isinstance(key, slice):
            return everything[key]
        keys = np.atleast_1d(key)
        if keys.dtype == bool and keys.shape == (len(self),):
            return np.flatnonzero(keys).tolist()
        if keys.ndim != 1 or (keys.size and keys.dtype.kind not in "iuUO"):
            raise IndexError(f"Features take positions, names or a mask of {len(self)}, not {keys.dtype} {keys.shape}")
        return [self._place_of[each] if isinstance(each, str) else everything[each] for each in keys.tolist()]


class _Outputs(Mapping[str, np.ndarray]):
    """Reads an output when it is asked for."""

    def __init__(self, features: Features) -> None:
        self._features, self._columns, start = features, {}, 0
        for output in features.record.outputs:
            self._columns[output.name] = slice(start, start := start + output.width)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._features._columns(self._columns[name])

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"<outputs {', '.join(self)}>"


def _lengths(rows: np.ndarray) -> np.ndarray:
    """Never 0. Unlike `np.linalg.norm`, it makes no copy of the rows."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=np.finfo(np.float32).tiny)
