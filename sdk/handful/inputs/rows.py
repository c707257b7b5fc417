"""What data frames and data sets come down to: a list of images, perhaps with labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful.errors import TaskError
from handful.inputs.labels import label_list
from handful.inputs.table import IMAGE_COLUMNS
from handful.wording import some

LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "target")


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


def usual_column(columns: Iterable[Any], usual: Iterable[str]) -> Any | None:
    by_name = {str(column).strip().lower(): column for column in columns}
    return next((by_name[name] for name in usual if name in by_name), None)


def image_column(columns: list[Any]) -> Any:
    """The one that is named so, or else the first of two that is not the label."""
    if (column := usual_column(columns, (*IMAGE_COLUMNS, "pixel_values"))) is not None:
        return column
    others = [column for column in columns if column != usual_column(columns, LABEL_COLUMNS)]
    if not others or len(columns) > 2:
        raise TaskError(f"none of the columns {some(columns)} is called image or path: pass the column of images")
    return others[0]


def label_column(columns: list[Any], images: Any, wanted: str | None) -> Any:
    """The one that is wanted or named so, or else the only other one."""
    if wanted is not None:
        if wanted not in columns:
            raise TaskError(f"labels is {wanted!r}, and the support has no such column: it has {some(columns)}")
        return wanted
    others = [column for column in columns if column != images]
    if (column := usual_column(others, LABEL_COLUMNS)) is None and len(others) != 1:
        raise TaskError(f"none of the columns {some(columns)} is called label: give the labels with labels=")
    return others[0] if column is None else column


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
