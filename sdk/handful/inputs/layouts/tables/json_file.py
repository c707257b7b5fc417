"""JSON Lines, a JSON list of rows, and the exports of Label Studio and FiftyOne."""

import json
from collections.abc import Iterator
from typing import Any

from handful.core.errors import TaskError
from handful.inputs.layouts.annotated import COCO, refusal
from handful.inputs.layouts.tables import fiftyone, label_studio
from handful.inputs.layouts.tables.budget import Budget
from handful.inputs.layouts.tables.records import Values
from handful.inputs.source import Source
from handful.inputs.table import NoHeaderError, open_text


def read(table: Source, budget: Budget) -> Iterator[Values]:
    with open_text(table) as file:
        content = _parsed(file.read(), table.name)
    if isinstance(content, list):
        yield from (_row(item, f"{table.name}, item {number}") for number, item in enumerate(content, start=1))
    elif isinstance(content, dict) and isinstance(content.get("labels"), dict):
        yield from fiftyone.rows(content, table.name)
    elif isinstance(content, dict) and {"images", "annotations"} <= content.keys():
        raise refusal(table.name, COCO)
    else:
        raise _no_rows(table.name)


def read_lines(table: Source, budget: Budget) -> Iterator[Values]:
    with open_text(table) as file:
        for line, text in enumerate(file, start=1):
            if text.strip():
                where = f"{table.name}, line {line}"
                yield _row(_parsed(text.strip(), where), where)


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{where} is not valid JSON ({error}): correct it, or export it again") from error


def _row(item: object, where: str) -> Values:
    if not isinstance(item, dict):
        raise _no_rows(where)
    return where, label_studio.values(item, where) if isinstance(item.get("data"), dict) else item


def _no_rows(where: str) -> NoHeaderError:
    return NoHeaderError(f'{where} holds no labels that handful knows: write rows like {{"image": ..., "label": ...}}')
