"""Labels as people hold them: text, integers, and the numbers and columns of other libraries."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np

from handful.core.errors import TaskError
from handful.inputs.source import Source

Label: TypeAlias = str | int
LabelsLike: TypeAlias = Iterable[Any]


def checked_label(given: object, source: Source | str) -> Label:
    label = unboxed(given)
    if is_missing(label):
        raise TaskError(f"the label of {source} is missing ({label}): name its class, or leave the image out")
    if isinstance(label, list):
        if any(isinstance(each, str) or (isinstance(each, int) and each > 1) for each in label):
            raise several_labels(source, label)
        raise TaskError(
            f"the label of {source} is a row of {len(label)} values: an image has one label, so turn one-hot rows"
            " into numbers with argmax"
        )
    if not isinstance(label, str | int):
        raise TaskError(f"the label of {source} is of type {type(label).__name__}: a label is text or an integer")
    if not str(label).strip():
        raise TaskError(f"the label of {source} is empty: name its class")
    return label


def several_labels(image: object, labels: Iterable[object]) -> TaskError:
    return TaskError(f"{image} has the labels {' and '.join(map(repr, labels))}, but an image has one label: keep one")


def unboxed(given: object) -> object:
    """A label as Python's own value, not checked yet."""
    label = plain(given)
    if isinstance(label, list) and len(label) == 1:  # A row of a table with one column.
        label = label[0]
    # One gap turns a column of integers into floats.
    return int(label) if isinstance(label, float) and label.is_integer() else label


def label_list(labels: object) -> list[object]:
    """The values of a sequence, array, tensor or column, in order."""
    values = plain(labels)
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TaskError(f"labels is of type {type(labels).__name__}: pass a list with one label for each image")
    return list(values)


def is_missing(value: object) -> bool:
    """What data frames hold in an empty cell."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def plain(value: Any) -> object:
    """Python's own values for those of NumPy, PyTorch, pandas, Polars and Arrow."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
