"""FiftyOne's `labels.json`, which lies beside `data/` and names each image without its ending."""

from collections.abc import Iterator
from typing import Any

from handful.core.errors import TaskError
from handful.inputs.labels import unboxed
from handful.inputs.layouts.annotated import refusal
from handful.inputs.layouts.tables.records import KEPT_COLUMNS, Values


def rows(content: dict[str, Any], table: str) -> Iterator[Values]:
    classes = content.get("classes") or []
    for stem, given in content["labels"].items():
        where = f"{table}, image {stem}"
        try:
            cells = dict(content.get("handful", {}).get(stem, {}))
            labels = []
            for label in given if isinstance(given, list) else [given]:
                if isinstance(label, dict):
                    if "bounding_box" in label:
                        raise refusal(table, "FiftyOne's boxes")
                    cells |= label.get("attributes") or {}
                    labels.append(label["label"])
                else:
                    labels.append(_class_of(label, classes))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise TaskError(f"{where}: {given!r} is none of the file's classes; export it again") from error
        yield where, {key: cells.get(key) for key in KEPT_COLUMNS} | {"image": stem, "label": labels}


def _class_of(label: object, classes: list[object]) -> object:
    """A number is a place in the list of classes, and -1 is no label."""
    number = int(label) if isinstance(label, str) and label.isdecimal() and label not in classes else unboxed(label)
    if not classes or not isinstance(number, int):
        return label
    return classes[number] if number >= 0 else None
