"""JSON Lines, a JSON list of rows, and the exports of Label Studio and FiftyOne."""

import json
import re
from collections.abc import Iterator
from typing import Any

from handful.core.errors import TaskError
from handful.inputs.columns import IMAGE_COLUMNS, usual_column
from handful.inputs.labels import unboxed
from handful.inputs.layouts.annotated import COCO, refusal
from handful.inputs.layouts.tables.records import KEPT_COLUMNS, LABEL_STUDIO_URL, RawRow
from handful.inputs.source import Source
from handful.inputs.table import UnknownTableError, open_text

COCO_SHAPES = re.compile(r'"(bbox|segmentation)"|"annotations":\s*\[\s*]')
SHAPES = ("rectangle", "polygon", "brush", "ellipse", "keypoint")


def records(table: Source) -> Iterator[RawRow]:
    with open_text(table) as file:
        if not table.name.lower().endswith(".json"):
            lines = ((f"{table.name}, line {number}", text.strip()) for number, text in enumerate(file, start=1))
            yield from (_record(_parsed(text, where), where) for where, text in lines if text)
        elif isinstance(content := _parsed(text := file.read(), table.name), list):
            yield from (_record(item, f"{table.name}, item {number}") for number, item in enumerate(content, start=1))
        elif isinstance(content, dict) and isinstance(content.get("labels"), dict):
            yield from (_fiftyone_record(content, stem, table.name) for stem in content["labels"])
        elif isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            if COCO_SHAPES.search(text):  # Camera traps label whole images in this format too.
                raise refusal(table.name, COCO)
            raise TaskError(f"{table.name} is in COCO's format, which handful does not read: save a CSV of image,label")
        else:
            raise _no_rows(table.name)


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{where} is not valid JSON ({error}): correct it, or export it again") from error


def _record(item: object, where: str) -> RawRow:
    if not isinstance(item, dict):
        raise _no_rows(where)
    return where, _label_studio_values(item, where) if isinstance(item.get("data"), dict) else item


def _no_rows(where: str) -> TaskError:
    return UnknownTableError(f'{where} holds no labels that handful knows: write rows like {{"image": …, "label": …}}')


def _label_studio_values(task: dict[str, Any], where: str) -> dict[str, Any]:
    """An annotation is a person's, and a prediction is a model's."""
    data = task["data"]
    try:
        live = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
        # An export gives a prediction by its number unless it is asked for the whole.
        predictions = [each for each in task.get("predictions") or [] if isinstance(each, dict)]
        results = [result for each in live or predictions[-1:] for result in each.get("result") or []]
        labels = [label for result in results for label in result.get("value", {}).get("choices", [])]
        labels += [path[-1] for result in results for path in result.get("value", {}).get("taxonomy", [])]
        if not labels and any(result.get("type", "").startswith(SHAPES) for result in results):
            raise refusal(where, "Label Studio's boxes or outlines")
    except (LookupError, TypeError, AttributeError) as error:
        raise TaskError(f"{where} is not a task as Label Studio writes it: export it again, as JSON") from error
    urls = (value for value in data.values() if isinstance(value, str) and LABEL_STUDIO_URL.fullmatch(value))
    image = next(urls, None) or data.get(usual_column(data, IMAGE_COLUMNS))
    # The check is about our own answer. Another model's prediction, or none, is not a correction of it.
    is_checked = live or (predictions and str(predictions[-1].get("model_version")).startswith("handful "))
    check, source = data.get("check") if is_checked else None, "person" if live else "model"
    return {"image": image, "label": labels, "name": data.get("name"), "check": check, "source": source}


def _fiftyone_record(content: dict[str, Any], stem: str, table: str) -> RawRow:
    """`labels.json` lies beside `data/`, and names each image without its ending."""
    given, where, labels = content["labels"][stem], f"{table}, image {stem}", []
    try:
        cells = dict(content.get("handful", {}).get(stem, {}))
        for label in given if isinstance(given, list) else [given]:
            if not isinstance(label, dict):
                labels.append(_class_of(label, content.get("classes") or []))
            elif "bounding_box" in label:
                raise refusal(table, "FiftyOne's boxes")
            else:
                cells |= label.get("attributes") or {}
                labels.append(label["label"])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TaskError(f"{where}: {given!r} is none of the file's classes; export it again") from error
    return where, {key: cells.get(key) for key in KEPT_COLUMNS} | {"image": stem, "label": labels}


def _class_of(label: object, classes: list[object]) -> object:
    """A number is a place in the list of classes, and -1 is no label."""
    number = int(label) if isinstance(label, str) and label.isdecimal() and label not in classes else unboxed(label)
    if not classes or not isinstance(number, int):
        return label
    return classes[number] if number >= 0 else None
