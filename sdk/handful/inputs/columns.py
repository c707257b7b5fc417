"""What columns are called, in files and data frames alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.labels import is_missing

# Of several, the first is used.
FILE_NAME_COLUMNS = ("file_name", "file", "name", "image_name", "img_name", "image_file", "image_filename", "fname")
PATH_COLUMNS = ("image_path", "path", "file_path")
ID_COLUMNS = ("image_id", "img_id", "id_code", "id")
IMAGE_COLUMNS = ("image", "img", *PATH_COLUMNS, *FILE_NAME_COLUMNS, "img_path", "pixel_values", *ID_COLUMNS)
LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "target", "choice", "species", "class_id")
FOLDER_COLUMNS = ("relative_path", "folder", "subfolder", "directory", "dir")
# Timelapse's column is always part of the path. The others may be only a remark.
OWN_FOLDER_KEY = "relativepath"
# Never the label: row numbers, splits, and what Label Studio and handful add to a row.
BOOKKEEPING_COLUMNS = (
    *("", "unnamed: 0", "index", "split", "source", "check", "confidence"),
    *("annotation_id", "annotator", "created_at", "updated_at", "lead_time"),
)
ONE_HOT = {"0": False, "0.0": False, "false": False, "": False, "1": True, "1.0": True, "true": True}


def column_key(column: object) -> str:
    """The same for `file_name`, `FileName` and `File name`."""
    return re.sub(r"[\s_-]", "", str(column)).lower()


def usual_column(columns: Iterable[Any], usual: Iterable[str]) -> Any | None:
    by_key = {column_key(column): column for column in columns}
    return next((by_key[key] for key in map(column_key, usual) if key in by_key), None)


def other_columns(columns: Sequence[Any]) -> list[Any]:
    """Those that may hold labels under a name of the user's own."""
    known = set(map(column_key, (*IMAGE_COLUMNS, *FOLDER_COLUMNS, *BOOKKEEPING_COLUMNS)))
    return [column for column in columns if column_key(column) not in known]


def one_hot_labels(columns: Mapping[Any, Iterable[object]]) -> list[list[Any]] | None:
    """The columns that hold 1 in each row, if several hold only 0 and 1. Beside other columns, each row needs one."""
    marks = {name: [ONE_HOT.get(cell_text(value).lower()) for value in values] for name, values in columns.items()}
    classes = {name: column for name, column in marks.items() if None not in column}
    labels = [list(compress(classes, row)) for row in zip(*classes.values(), strict=True)]
    is_sure = len(classes) == len(columns) or all(len(row) == 1 for row in labels)
    return labels if len(classes) > 1 and is_sure else None


def cell_text(value: object) -> str:
    return "" if is_missing(value) else str(value).strip()


def image_column(columns: Sequence[Any]) -> Any:
    """The one that is named so, or else the first of two that is not the label."""
    column = usual_column(columns, IMAGE_COLUMNS)
    if column is not None and (len(columns) > 2 or not usual_column([column], ID_COLUMNS)):
        return column
    others = [column for column in columns if column != usual_column(columns, LABEL_COLUMNS)]
    if not others or len(columns) > 2:
        raise TaskError(f"none of the columns {some(columns)} is called image or path: pass the column of images")
    return others[0]


def label_column(columns: Sequence[Any], images: Any, wanted: str | None) -> Any:
    """The one that is wanted or named so, or else the only other one."""
    if wanted is not None:
        if wanted not in columns:
            raise TaskError(f"labels is {wanted!r}, and the support has no such column: it has {some(columns)}")
        return wanted
    others = [column for column in columns if column != images]
    if (column := usual_column(others, LABEL_COLUMNS)) is not None:
        return column
    if len(others) != 1 and len(others := other_columns(others)) != 1:
        raise TaskError(f"none of the columns {some(columns)} is called label: give the labels with labels=")
    return others[0]
