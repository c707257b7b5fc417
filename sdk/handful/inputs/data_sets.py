"""Other libraries' tables and data sets, known by their shape, so that none of those libraries is imported."""

from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from handful.inputs import columns as names
from handful.inputs.columns import Rows, cell_text, column_key, image_column, label_values, usual_column
from handful.inputs.labels import label_list
from handful.inputs.paths import exists
from handful.inputs.source import Stored
from handful.inputs.table import resolve_path
from handful.inputs.torch_data import is_torch_data, torch_rows


def is_data_set(value: object) -> bool:
    return _is_hugging_face(value) or is_torch_data(value)


def as_rows(value: Any) -> Rows | None:
    """None for anything but a data frame or a data set."""
    if _is_hugging_face(value):
        return _hugging_face_rows(value)
    if _is_hugging_face(source := getattr(value, "source", None)):  # One of its columns.
        return _hugging_face_rows(source.select_columns([value.column_name]))
    if is_torch_data(value):
        return torch_rows(value)
    if hasattr(value, "__array__") and hasattr(value, "columns"):
        return _frame_rows(value)
    return None


def _frame_rows(frame: Any) -> Rows | None:
    """pandas, Polars and Arrow. A frame of numbers alone is an array."""
    if len(frame) and np.asarray(frame[:1]).dtype.kind not in "OU":
        return None
    columns = list(frame.column_names if hasattr(frame, "column_names") else frame.columns)
    images = image_column(columns)
    paths = label_list(frame[images])
    if folders := usual_column(columns, names.FOLDER_COLUMNS):
        paths = [_in_folder(*row, folders) for row in zip(paths, label_list(frame[folders]), strict=True)]
    return Rows(paths, lambda wanted: label_values(columns, images, wanted, lambda name: label_list(frame[name])))


def _in_folder(image: object, folder: object, column: object) -> object:
    """A column of folders may be only a remark on paths that are whole."""
    if not isinstance(image, str) or not cell_text(folder):
        return image
    path = resolve_path(f"{cell_text(folder)}/{image}", Path())
    return path if column_key(column) == names.OWN_FOLDER_KEY or exists(path) else image


def _is_hugging_face(value: object) -> TypeGuard[Any]:
    return hasattr(value, "features") and hasattr(value, "cast_column") and hasattr(value, "with_format")


def _hugging_face_rows(data_set: Any) -> Rows:
    """Its files are read as they are stored, without its format or transform."""
    data_set = data_set.with_format(None)
    is_stream = not hasattr(data_set, "__len__")
    features: dict[str, Any] = data_set.features or dict.fromkeys(next(iter(data_set), {}))
    columns = list(features)
    pictures = [column for column in columns if type(features[column]).__name__ == "Image"]
    column = image_column(pictures or columns)
    if pictures:
        data_set = data_set.cast_column(column, type(features[column])(decode=False))

    # A stream can be read only from its start, and perhaps in another order each time.
    rows = list(data_set) if is_stream else data_set.select_columns([column])
    if is_stream or getattr(features[column], "dtype", None) in ("string", "large_string"):
        images = [row[column] for row in rows]
    else:
        images = [Stored(partial(lambda number: rows[number][column], number)) for number in range(len(rows))]

    classes = [name for name in columns if hasattr(features[name], "int2str")]

    def values(name: str) -> list[object]:
        cells = [row[name] for row in (rows if is_stream else data_set.select_columns([name]))]
        if name not in classes:
            return cells
        # The rows of an unlabelled split hold -1.
        return [None if cell is None or cell < 0 else features[name].int2str(cell) for cell in cells]

    return Rows(images, lambda wanted: label_values(columns if wanted else classes or columns, column, wanted, values))
