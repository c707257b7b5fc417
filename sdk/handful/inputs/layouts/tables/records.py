"""What the columns of a table mean, whatever its file format."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import unquote

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs import columns as names
from handful.inputs.columns import cell_text, column_key, is_stored_file, usual_column
from handful.inputs.folder_names import means_no_label
from handful.inputs.labels import Label, checked_label, several_labels
from handful.inputs.layouts.annotated import refusal
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.retyping import as_meant
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import PROBABILITY, UnknownTableError

RawRow: TypeAlias = tuple[str, Mapping[str, Any]]
"""Where a row is written, and its values by column."""

KEPT_COLUMNS = ("source", "check", "name", "task", "review")
# A file in local storage, or an upload, whose name gets a random start.
LABEL_STUDIO_URL = re.compile(r"(?:https?://[^/]+)?/data/(?:local-files/?\?d=|upload/(?:\d+/)?(?:[0-9a-f]{8}-)?)(.+)")


class Missing(str):
    """Text that a tool writes for a missing value, such as R's NA."""


def as_entries(records: Sequence[RawRow], table: str, only_named: bool, with_words: bool = False) -> list[Entry]:
    header = list(dict.fromkeys(column for _, values in records for column in values))
    pictures = [column for column, value in records[0][1].items() if is_stored_file(value)]
    images = pictures[0] if len(pictures) == 1 else usual_column(header, names.IMAGE_COLUMNS)
    words = usual_column(header, names.TEXT_COLUMNS) if with_words else None
    if images is None and words is None:
        raise UnknownTableError(f"{table} has the columns {some(header)}: call the one that names the images image")
    if usual_column(header, names.BOX_COLUMNS) and not usual_column(header, ["label"]):
        raise refusal(table, "boxes")
    rest, rows = [column for column in header if column != images], [values for _, values in records]
    only_named |= len(rest) * len(rows) > 10 * sum(map(len, rows))  # Rows of JSON may each have keys of their own.
    labels = names.find_labels(rest, lambda column: (row.get(column) for row in rows), only_named=only_named)
    if labels is None:
        raise UnknownTableError(
            f"{table} has no column called label: give that name to one of {some(rest)}, or if each is a class, write"
            " only 0 and 1 in them"
        )
    if "confidence" in header and any(column.startswith(PROBABILITY) for column in header):
        labels = as_meant(
            [(_likeliest(row), cell_text(label) or None) for row, label in zip(rows, labels, strict=True)]
        )
    columns = {key: usual_column(header, [key]) for key in (*KEPT_COLUMNS, "annotation_id")}
    columns |= {"image": images, "text": words, "folder": usual_column(header, names.FOLDER_COLUMNS)}
    if usual_column([images], names.PATH_COLUMNS):
        columns["file"] = usual_column(header, names.FILE_NAME_COLUMNS)
    labels = [label[0] if isinstance(label, list) and len(label) == 1 else label for label in labels]
    texts = set(map(cell_text, labels))
    marks = {text: Missing(text) for text in texts if means_no_label(text, texts)}
    labels = [marks.get(cell_text(label), label) for label in labels]
    return [_entry(*record, columns, label) for record, label in zip(records, labels, strict=True)]


def _likeliest(row: Mapping[str, Any]) -> str | None:
    """The label that `handful predict` wrote. A spreadsheet makes 7 of 007, and leaves the column p(007) its name."""
    chances = {column: cell_text(value) for column, value in row.items() if column.startswith(PROBABILITY)}
    with suppress(ValueError):
        return max(chances, key=lambda column: float(chances[column].replace(",", ".")))[len(PROBABILITY) : -1]
    return None


def _entry(where: str, values: Mapping[str, Any], columns: Mapping[str, Any], label: object) -> Entry:
    given: dict[str, Any] = {key: values.get(column) for key, column in columns.items() if column is not None}
    image, embedded, words = given.pop("image", None), None, given.pop("text", None)
    words = "" if isinstance(words, Missing) else cell_text(words)
    if is_stored_file(image):
        image, embedded = image["path"], image["bytes"]
    elif isinstance(image, bytes):
        image, embedded = None, image
    cells = {key: text for key, value in given.items() if (text := cell_text(value))}
    if cells.pop("annotation_id", None):  # Label Studio's CSV.
        cells["source"] = "person"
    name, paths = _name_and_paths(cell_text(image).replace("\\", "/"), cells, columns)
    name = name or (where.rpartition("/")[2] if embedded else "")
    is_mark = isinstance(label, Missing) and "check" not in cells
    checked = None if is_mark else _one_label(str(label) if isinstance(label, str) else label, f"{name} ({where})")
    if not name and not words and checked is not None:
        empty = " and ".join(f"the {key}" for key in ("image", "text") if columns[key] is not None)
        raise TaskError(f"{where}: {empty} {'are' if ' and ' in empty else 'is'} empty; fill it in or remove the row")
    source = Source(name, embedded, SUPPORT) if embedded else None
    return Entry(name, source, checked, where, cells, cell_text(label) if is_mark else "", paths, words)


def _name_and_paths(path: str, cells: dict[str, str], columns: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
    file, folder = cells.pop("file", ""), cells.get("folder", "").replace("\\", "/")
    if "." in file and "." not in posixpath.basename(path) and not path.endswith(file):  # The path is its folder's.
        path = posixpath.join(path, file)
    if url := LABEL_STUDIO_URL.fullmatch(path):
        name = cells.setdefault("name", path := unquote(url[1]))
    else:
        name = path = path and posixpath.normpath(path)
    whole = posixpath.normpath(posixpath.join(folder, path)) if path and not path.startswith(f"{folder}/") else path
    if column_key(columns["image"]) == "name":
        name = posixpath.join(cells.get("task", ""), name)
    is_remark = column_key(columns["folder"]) != names.OWN_FOLDER_KEY
    return name if "name" in cells else whole, (whole, path) if is_remark else (whole,)


def _one_label(given: object, image: str) -> Label | None:
    given = given.get("choices", given) if isinstance(given, dict) else given
    listed = given if isinstance(given, list) else [given]
    if len(labels := list(dict.fromkeys(checked_label(label, image) for label in listed if cell_text(label)))) > 1:
        raise several_labels(image, labels)
    return labels[0] if labels else None
