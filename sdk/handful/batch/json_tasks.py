"""Tasks written as JSON objects: `{"id", "support", "target", "truth"}`."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from handful.batch.task import Task
from handful.core.errors import TaskError
from handful.inputs import Source
from handful.inputs.columns import cell_text
from handful.inputs.table import open_text
from handful.inputs.text import Text, named_classes


def read_json_tasks(path: Path) -> Iterator[Task]:
    """One task a line, or else one array of them, which is read whole."""
    folder = path.parent.absolute()
    with open_text(Source(str(path), path)) as file:
        lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip())
        for index, (number, line) in enumerate(lines):
            if index == 0 and line.lstrip().startswith("["):
                for place, fields in enumerate(_parse_array(line + file.read(), path), start=1):
                    yield task_from_fields(fields, f"item {place}", folder)
            else:
                yield _task_from_line(line, f"line {number}", folder)


def task_from_fields(fields: object, place: str, folder: Path) -> Task:
    """Keys may come in any letter case, among others. A task without a usable id goes by its place."""
    task = Task(place, place, folder)
    try:
        if not isinstance(fields, Mapping):
            raise TaskError("a task is an object with an id, a support and a target")
        given = {str(key).strip().lower(): value for key, value in fields.items()}
        task.id = _text(given.get("id"), "the id")
        task.support = _support(given.get("support", given.get("classifier")), given.get("classes"))
        target = given.get("target")
        task.target = _paths(target, "the target") if _is_list(target) else _path(target, "the target")
        task.truth = _truth(given.get("truth"))
    except TaskError as error:
        task.fault = f"{place}: {error}"
    return task


def _task_from_line(line: str, place: str, folder: Path) -> Task:
    try:
        return task_from_fields(json.loads(line, object_pairs_hook=_without_repeats), place, folder)
    except json.JSONDecodeError as error:
        fix = "double each backslash, or use /" if "escape" in error.msg else "write each task whole on one line"
        fault = f"{place} is not JSON ({error.msg.removesuffix(' at').lower()} at column {error.pos + 1}): {fix}"
    except (ValueError, RecursionError) as error:
        fault = f"{place}: {error}"
    return Task(place, place, folder, fault=fault)


def _parse_array(text: str, path: Path) -> list[object]:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{path} is neither one task a line nor one JSON array of tasks: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The default keeps the last value, which would drop a class's first images in silence."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object; join the two")
    return fields


def _support(support: object, names: Any) -> str | list[tuple[str | Text, str]]:
    if support is None and _is_list(names):
        return [(text, name) for name, text in named_classes(_text(each, "a class name") for each in names).items()]
    if _is_list(support):
        raise TaskError("the support is a list; write {label: [paths]} or the path of a folder")
    if not isinstance(support, Mapping):
        return _path(support, "the support")
    return [
        (example, _text(label, "a label"))
        for label, given in support.items()
        for example in _examples(given if _is_list(given) else [given], f"the class {label!r}")
    ]


def _examples(values: Any, subject: str) -> list[str | Text]:
    """A string is a path, and `{"text": ...}` is words."""
    examples: list[str | Text] = []
    for value in values:
        if isinstance(value, Mapping) and [str(key).lower() for key in value] == ["text"]:
            value = Text(_text(next(iter(value.values())), f"a text of {subject}"))
        examples.append(value if isinstance(value, Text) else _path(value, f"an image of {subject}"))
    if not examples:
        raise TaskError(f"{subject} has no images; add some")
    return examples


def _truth(truth: object) -> str | list[tuple[str, str]]:
    if isinstance(truth, Mapping):
        known = ((name, label) for name, label in truth.items() if cell_text(label))
        return [(_path(name, "a name in truth"), _text(label, f"the true label of {name}")) for name, label in known]
    if not cell_text(truth) or truth == []:
        return []
    if _is_list(truth):
        raise TaskError("the truth is a list; write {target name: label} or the path of a CSV of image,label")
    return _path(truth, "the truth")


def _paths(values: Any, subject: str) -> list[str]:
    if not (paths := [_path(value, f"an image of {subject}") for value in values]):
        raise TaskError(f"{subject} has no images; add some")
    return paths


def _path(value: object, subject: str) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else _text(value, subject)


def _text(value: object, subject: str) -> str:
    """Ids and labels are text, so 7, 7.0 and "7" are one."""
    if not cell_text(value):
        raise TaskError(f"{subject} is missing or empty")
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, Real):
        return str(value).removesuffix(".0")
    if isinstance(value, str):
        return value.strip().encode(errors="backslashreplace").decode()
    raise TaskError(f"{subject} is a {type(value).__name__}; write it as text")


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
