"""What the columns of a table mean, whatever its file format."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.columns import (
    FILE_NAME_COLUMNS,
    FOLDER_COLUMNS,
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    OWN_FOLDER_KEY,
    PATH_COLUMNS,
    cell_text,
    column_key,
    one_hot_labels,
    other_columns,
    usual_column,
)
from handful.inputs.folder_names import NO_LABEL_NAMES
from handful.inputs.labels import Label, checked_label, several_labels
from handful.inputs.layouts.annotated import refusal
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.tables.label_studio import path_in
from handful.inputs.rows import is_stored_file
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import NoHeaderError

Values: TypeAlias = tuple[str, Mapping[str, Any]]
"""Where a row is written, and its values by column."""

KEPT_COLUMNS = ("source", "check", "name", "task", "review")
BOX_COLUMNS = ("xmin", "bbox", "objects")


class Missing(str):
    """Text that a tool writes for a missing value, such as R's NA."""


@dataclass(frozen=True)
class TableRecord:
    """A row whose file has not been looked for yet."""

    where: str
    name: str
    path: str
    """From the table's folder."""
    bare_path: str
    """Without a column of folders, which may be only a remark."""
    label: Label | None
    mark: str
    cells: dict[str, str]
    embedded: bytes | None

    @property
    def is_from_pile(self) -> bool:
        return self.cells.get("name") == self.path and "." in self.path

    def entry(self, image: Source | None) -> Entry:
        image = Source(self.name, self.embedded, SUPPORT) if self.embedded else image
        return Entry(image.name if image else self.name, image, self.label, self.where, self.cells, self.mark)


def as_records(rows: Iterable[Values], table: str, only_named: bool) -> list[TableRecord]:
    if not (rows := list(rows)):
        return []
    header = list(dict.fromkeys(column for _, values in rows for column in values))
    pictures = [column for column, value in rows[0][1].items() if is_stored_file(value)]
    images = pictures[0] if len(pictures) == 1 else usual_column(header, IMAGE_COLUMNS)
    if images is None:
        raise NoHeaderError(f"{table} has the columns {some(header)}: call the one that names the images image")
    if usual_column(header, BOX_COLUMNS) and not usual_column(header, ["label"]):
        raise refusal(table, "boxes")
    labels = _labels([column for column in header if column != images], rows, table, only_named)
    columns = {key: usual_column(header, [key]) for key in (*KEPT_COLUMNS, "annotation_id")}
    columns |= {"image": images, "folder": usual_column(header, FOLDER_COLUMNS)}
    if usual_column([images], PATH_COLUMNS):
        columns["file"] = usual_column(header, FILE_NAME_COLUMNS)
    return [_record(where, values, columns, label) for (where, values), label in zip(rows, labels, strict=True)]


def _labels(columns: list[str], rows: Sequence[Values], table: str, only_named: bool) -> Sequence[object]:
    """The column that is named so, else one of 0 and 1 for each class, else the only other one."""
    if (column := usual_column(columns, LABEL_COLUMNS)) is None:
        others = other_columns(columns)
        # Rows of JSON need not have the same keys.
        is_full = all(len(values) >= len(others) for _, values in rows)
        if (
            is_full
            and not only_named
            and (hot := one_hot_labels({key: [values.get(key) for _, values in rows] for key in others}))
        ):
            return hot
        if len(others) != 1 or only_named:
            raise NoHeaderError(
                f"{table} has no column called label: give that name to one of {some(columns)}, or if each is a"
                " class, write only 0 and 1 in them"
            )
        [column] = others
    return [values.get(column) for _, values in rows]


def _record(where: str, values: Mapping[str, Any], columns: Mapping[str, str | None], label: object) -> TableRecord:
    given = {key: values.get(column) for key, column in columns.items() if column is not None}
    embedded = None
    image: Any = given.pop("image")
    if is_stored_file(image):
        embedded, image = image["bytes"], image["path"]
    elif isinstance(image, bytes):
        embedded, image = image, None
    cells = {key: text for key, value in given.items() if (text := cell_text(value))}
    path, file = cell_text(image).replace("\\", "/"), cells.pop("file", "")
    if "." in file and "." not in posixpath.basename(path) and not path.endswith(file):  # The path is its folder's.
        path = posixpath.join(path, file)
    if cells.pop("annotation_id", None):  # Label Studio's CSV.
        cells["source"] = "person"
    if local := path_in(path):
        path, name = local, cells.setdefault("name", local)
    elif embedded and not path:
        name = where.rpartition("/")[2]
    else:
        name = path = path and posixpath.normpath(path)

    bare_path, folder = path, cells.get("folder", "").replace("\\", "/")
    if path and not path.startswith(f"{folder}/"):
        path = posixpath.normpath(posixpath.join(folder, path))
        name = name if "name" in cells else path
    if column_key(columns["folder"]) == OWN_FOLDER_KEY:
        bare_path = path
    if column_key(columns["image"]) == "name":
        name = posixpath.join(cells.get("task", ""), name)
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    is_mark = isinstance(label, Missing) or cell_text(label).lower() in NO_LABEL_NAMES
    mark = cell_text(label) if is_mark and "check" not in cells else ""
    checked = None if mark else _one_label(label, f"{name} ({where})")
    if not name and checked is not None:
        raise TaskError(f"{where}: the image is empty; fill it in or remove the row")
    return TableRecord(where, name, path, bare_path, checked, mark, cells, embedded)


def _one_label(given: object, image: str) -> Label | None:
    given = given.get("choices", given) if isinstance(given, dict) else given
    labels = [
        checked_label(label, image) for label in (given if isinstance(given, list) else [given]) if cell_text(label)
    ]
    if len(labels := list(dict.fromkeys(labels))) > 1:
        raise several_labels(image, labels)
    return labels[0] if labels else None
