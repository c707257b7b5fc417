"""What the columns of a table mean, whatever its file format."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from handful.errors import TaskError
from handful.inputs.columns import (
    FILE_NAME_COLUMNS,
    FOLDER_COLUMNS,
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    PATH_COLUMNS,
    column_key,
    other_columns,
    usual_column,
)
from handful.inputs.folder_names import NO_LABEL_NAMES
from handful.inputs.labels import Label, checked_label, is_missing, several_labels
from handful.inputs.layouts.annotated import refusal
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.tables.label_studio import path_in
from handful.inputs.rows import is_stored_file
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import NoHeaderError
from handful.wording import some

Values: TypeAlias = tuple[str, Mapping[str, Any]]
"""Where a row is written, and its values by column."""

KEPT_COLUMNS = ("source", "check", "name", "task", "review")
BOX_COLUMNS = ("xmin", "bbox", "objects")
ONE_HOT = {"0": False, "0.0": False, "false": False, "": False, "1": True, "1.0": True, "true": True}


@dataclass(frozen=True)
class Record:
    """A row whose file has not been looked for yet."""

    where: str
    name: str
    path: str
    """From the table's folder."""
    bare_path: str
    """Without a column of folders, which may be only a remark."""
    label: Label | None
    cells: dict[str, str]
    embedded: bytes | None

    @property
    def is_from_pile(self) -> bool:
        return self.cells.get("name") == self.path and "." in self.path

    def entry(self, image: Source | None) -> Entry:
        image = Source(self.name, self.embedded, SUPPORT) if self.embedded else image
        return Entry(image.name if image else self.name, image, self.label, self.where, self.cells)


def as_records(rows: Iterable[Values], table: str, only_named: bool) -> list[Record]:
    if not (rows := list(rows)):
        return []
    header = list(dict.fromkeys(column for _, values in rows for column in values))
    pictures = [column for column, value in rows[0][1].items() if is_stored_file(value)]
    images = pictures[0] if len(pictures) == 1 else usual_column(header, IMAGE_COLUMNS)
    if images is None:
        raise NoHeaderError(f"{table} has the columns {some(header)}: call the one that names the images image")
    if usual_column(header, BOX_COLUMNS) and not usual_column(header, ["label"]):
        raise refusal(table, "boxes")
    label_of = _label_reader([column for column in header if column != images], rows, table, only_named)
    columns = {key: usual_column(header, [key]) for key in (*KEPT_COLUMNS, "annotation_id")}
    columns |= {"image": images, "folder": usual_column(header, FOLDER_COLUMNS)}
    if usual_column([images], PATH_COLUMNS):
        columns["file"] = usual_column(header, FILE_NAME_COLUMNS)
    return [_record(where, values, columns, label_of(values)) for where, values in rows]


def _label_reader(
    columns: list[str], rows: Sequence[Values], table: str, only_named: bool
) -> Callable[[Mapping[str, Any]], object]:
    """The column that is named so, else one of 0 and 1 for each class, else the only other one."""
    if (named := usual_column(columns, LABEL_COLUMNS)) is not None:
        return lambda values: values.get(named)
    others = other_columns(columns)
    if len(others) > 1 and all(_text(values.get(key)).lower() in ONE_HOT for _, values in rows for key in others):
        return lambda values: [key for key in others if ONE_HOT[_text(values.get(key)).lower()]]
    if len(others) != 1 or only_named:
        raise NoHeaderError(f"{table} has no column called label: give that name to the right one of {some(columns)}")
    return lambda values: values.get(others[0])


def _record(where: str, values: Mapping[str, Any], columns: Mapping[str, str | None], label: object) -> Record:
    given = {key: values.get(column) for key, column in columns.items() if column is not None}
    embedded, image = None, given.pop("image")
    if is_stored_file(image):
        embedded, image = image["bytes"], image["path"]
    elif isinstance(image, bytes):
        embedded, image = image, None
    cells = {key: text for key, value in given.items() if (text := _text(value))}
    path, file = _text(image).replace("\\", "/"), cells.pop("file", "")
    if "." in file and "." not in posixpath.basename(path) and not path.endswith(file):  # The path is its folder's.
        path = posixpath.join(path, file)
    if cells.pop("annotation_id", None):  # Label Studio's CSV.
        cells["source"] = "person"
    if local := path_in(path):
        path, name = local, cells.setdefault("name", local)
    else:
        name = path = posixpath.normpath(path) if path else where.rpartition("/")[2] * bool(embedded)

    bare_path, folder = path, cells.get("folder", "").replace("\\", "/")
    if path and not path.startswith(f"{folder}/"):
        path = posixpath.normpath(posixpath.join(folder, path))
        name = name if "name" in cells else path
    if column_key(columns["folder"]) == "relativepath":
        bare_path = path
    if column_key(columns["image"]) == "name":
        name = posixpath.join(cells.get("task", ""), name)
    checked = _one_label(label, f"{name} ({where})", is_literal="check" in cells)
    if not path and checked is not None:
        raise TaskError(f"{where}: the image is empty; fill it in or remove the row")
    return Record(where, name, path, bare_path, checked, cells, embedded)


def _one_label(given: object, image: str, *, is_literal: bool) -> Label | None:
    given = given.get("choices", given) if isinstance(given, dict) else given
    labels = [
        checked_label(label, image)
        for label in (given if isinstance(given, list) else [given])
        if _text(label) and (is_literal or _text(label).lower() not in NO_LABEL_NAMES)
    ]
    if len(labels := list(dict.fromkeys(labels))) > 1:
        raise several_labels(image, labels)
    return labels[0] if labels else None


def _text(value: object) -> str:
    return "" if is_missing(value) else str(value).strip()
