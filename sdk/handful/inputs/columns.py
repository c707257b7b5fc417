"""What columns are called and what they hold, in files, data frames and data sets alike."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.labels import is_missing, label_list

# Of several, the first is used.
FILE_NAME_COLUMNS = ("file_name", "file", "name", "image_name", "img_name", "image_file", "image_filename", "fname")
PATH_COLUMNS = ("image_path", "path", "file_path", "img_path", "file_paths", "image_paths", "image_url")
ID_COLUMNS = ("image_id", "img_id", "id_code", "id")
IMAGE_COLUMNS = ("image", "img", *PATH_COLUMNS, *FILE_NAME_COLUMNS, "pixel_values", *ID_COLUMNS)
LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "target", "choice", "species", "class_id")
TEXT_COLUMNS = ("text",)
FOLDER_COLUMNS = ("relative_path", "folder", "subfolder", "directory", "dir")
# Timelapse's column is always part of the path. The others may be only a remark.
OWN_FOLDER_KEY = "relativepath"
BOX_COLUMNS = ("xmin", "bbox", "objects")
# What Label Studio and handful add to a row.
BOOKKEEPING_COLUMNS = ("source", "check", "confidence", "task", "review", "annotation_id")
# Never the label: row numbers, splits, captions and the like.
REMARK_COLUMNS = frozenset(
    {"", "unnamed:0", "index", "split", "set", "dataset", "subset", "usage", "fold", "isvalid", "istrain", "istest"}
    | {"annotator", "createdat", "updatedat", "leadtime", "text", "caption", "prompt", "width", "height", "url"}
)
ONE_HOT = re.compile(r"(1(?:\.0*)?(?:e\+?0+)?|true)|0(?:\.0*)?(?:e\+?0+)?|false|", re.IGNORECASE)
"""A cell of a class's column, with a group that matches if it is marked."""


@dataclass(frozen=True)
class Rows:
    """What a data frame or a data set comes down to."""

    images: list[object]
    labels: Callable[[str | None], Iterable[object]]
    """Given a column's name, or None for the usual one. Targets never need them, and reading them may be slow."""


@lru_cache(maxsize=256, typed=True)
def column_key(column: object) -> str:
    """The same for `file_name`, `FileName` and `File.name`."""
    return re.sub(r"[\s_.-]", "", str(column)).lower()


def usual_column(columns: Iterable[Any], usual: Iterable[str]) -> Any | None:
    by_key = {column_key(column): column for column in columns}
    return next((by_key[key] for key in map(column_key, usual) if key in by_key), None)


def other_columns(columns: Sequence[Any]) -> list[Any]:
    """Those that may hold labels under a name of the user's own."""
    known = set(map(column_key, (*IMAGE_COLUMNS, *FOLDER_COLUMNS, *BOX_COLUMNS, *BOOKKEEPING_COLUMNS)))
    return [column for column in columns if column_key(column) not in known]


def find_labels(
    columns: Sequence[Any], values: Callable[[Any], Iterable[object]], *, only_named: bool = False
) -> Sequence[object] | None:
    """Those of the column that is named so, else of the only other one, else of a column of 0 and 1 for each class."""
    if (column := usual_column(columns, LABEL_COLUMNS)) is not None:
        return list(values(column))
    others = [] if only_named else [name for name in other_columns(columns) if column_key(name) not in REMARK_COLUMNS]
    if len(others) == 1:
        return list(values(*others))
    marks = {cell_text(name): [ONE_HOT.fullmatch(cell_text(value)) for value in values(name)] for name in others}
    classes = {name: [cell and cell[1] for cell in column] for name, column in marks.items() if all(column)}
    labels = [list(compress(classes, row)) for row in zip(*classes.values(), strict=True)]
    # Beside other columns, flags such as `blurred` are told from classes by rows that have none or several.
    is_sure = len(classes) == len(others) or all(len(row) == 1 for row in labels)
    return [row or None for row in labels] if len(classes) > 1 and is_sure else None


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


def label_values(
    columns: Sequence[Any], images: Any, wanted: str | None, values: Callable[[Any], Iterable[object]]
) -> Sequence[object]:
    """For an object in memory, whose column may be named with `labels=`. Of two columns, the other is the label."""
    if wanted is not None and wanted not in columns:
        raise TaskError(f"labels is {wanted!r}, and the support has no such column: it has {some(columns)}")
    others = [column for column in columns if column != images] if wanted is None else [wanted]
    if (labels := list(values(*others)) if len(others) == 1 else find_labels(others, values)) is None:
        raise TaskError(f"none of the columns {some(columns)} is called label: give the labels with labels=")
    return labels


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
