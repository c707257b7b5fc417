"""What data frames and data sets come down to: a list of images, perhaps with labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful.inputs.columns import LABEL_COLUMNS, image_column, usual_column
from handful.inputs.labels import label_list


@dataclass(frozen=True, eq=False)
class Stored:
    """An image that stays in its data set until it is decoded."""

    place: Path | Callable[[], object]
    name: str | None = None


@dataclass(frozen=True)
class Rows:
    images: list[object]
    labels: Callable[[str | None], Iterable[object]]
    """Given a column's name, or None for the usual one. Targets never need them, and reading them may be slow."""


def image_in(item: Any) -> Any:
    """The image, or the batch of them, in what a data set yields: a tuple, a dict of columns, or just that."""
    if isinstance(item, Mapping) and not is_stored_file(item):
        return item[image_column(list(item))]
    return item[0] if isinstance(item, tuple | list) else item


def is_slice(value: object) -> bool:
    """Rows as a dict of columns. Class numbers tell it from a support with a class that is called `label`."""
    if not isinstance(value, Mapping) or (column := usual_column(value, LABEL_COLUMNS)) is None:
        return False
    labels = value[column]
    is_vector = getattr(labels, "ndim", None) == 1 or isinstance(labels, list)
    return is_vector and len(labels) > 0 and all(isinstance(label, int) for label in label_list(labels))


def is_stored_file(value: object) -> bool:
    """How Hugging Face keeps an image, in its data sets and in their Parquet files."""
    return isinstance(value, Mapping) and value.keys() == {"bytes", "path"}
