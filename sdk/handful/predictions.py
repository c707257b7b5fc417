"""The numbers and labels of one task's answer. `render` shows them, and `result` joins the two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args, overload

import numpy as np

from handful.core.errors import TaskError
from handful.inputs import Label, Source

OnError: TypeAlias = Literal["raise", "skip"]

UNLIKE_ABOVE = 0.5
"""The usual threshold on `unknown`, where the support has one class."""


def check_on_error(on_error: str) -> None:
    if on_error not in get_args(OnError):
        raise TaskError(f"on_error is {on_error!r}: choose 'raise' or 'skip'")


@dataclass(frozen=True)
class Prediction:
    """One target's row of a result."""

    name: str
    label: Label | None
    confidence: float
    probabilities: tuple[float, ...]
    unknown: float | None
    label_before_critic: Label | None
    error: str | None
    nearest: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictions:
    model: str
    model_id: str
    classes: list[Label]
    names: list[str]
    probabilities: np.ndarray
    """[targets, classes]. Each row sums to 1."""
    unknown: np.ndarray | None
    """[targets]. The probability of "none of these", apart from the above. None from a model without it."""
    labels_before_critic: list[Label | None]
    """What the support alone gave."""
    doubtful_support: list[str]
    """The names of support images that look mislabelled, the most doubtful first."""
    nearest: list[list[str]]
    """For each target, the names of the support images that weigh most."""
    maps: np.ndarray | None = None
    """[targets, rows, columns], over each target's whole frame. Above 1 is suspect. None from a model without them."""
    row_errors: list[str | None]
    """Internal: `errors` by row, since names may repeat."""
    sources: Sequence[Source] = ()
    """Internal: the targets, for thumbnails and for sorting into folders."""

    @cached_property
    def labels(self) -> list[Label | None]:
        """The likeliest class of each target."""
        choices = self.probabilities.argmax(axis=1)
        return [None if error else self.classes[choice] for choice, error in zip(choices, self.row_errors, strict=True)]

    @cached_property
    def confidence(self) -> np.ndarray:
        """[targets]. The probability of each label."""
        return self.probabilities.max(axis=1)

    @cached_property
    def errors(self) -> dict[str, str]:
        """Why each skipped target was skipped, by name."""
        return {name: error for name, error in zip(self.names, self.row_errors, strict=True) if error}

    @property
    def has_one_class(self) -> bool:
        """Internal: every label is then the same, and `unknown` is the answer."""
        return len(self.classes) == 1

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Prediction]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        if isinstance(row, slice):
            return [self[number] for number in range(len(self))[row]]
        return Prediction(
            name=self.names[row],
            label=self.labels[row],
            confidence=float(self.confidence[row]),
            probabilities=tuple(self.probabilities[row].tolist()),
            unknown=None if self.unknown is None else float(self.unknown[row]),
            label_before_critic=self.labels_before_critic[row],
            error=self.row_errors[row],
            nearest=tuple(self.nearest[row]),
        )

    @property
    def probability_columns(self) -> list[str]:
        return [f"p({label})" for label in self.classes]

    def to_records(self) -> list[dict[str, Any]]:
        """A flat dict for each target, as `pandas.DataFrame` takes them. Each class has a column `p(<class>)`."""
        columns = self.probability_columns
        return [
            {field: value for field, value in vars(row).items() if field not in ("probabilities", "nearest")}
            | dict(zip(columns, row.probabilities, strict=True))
            for row in self
        ]

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one sent to another process, leaves the images and their open files behind."""
        return vars(self) | {"sources": ()}
