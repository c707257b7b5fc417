"""TASKS as a stream: a folder of task folders, a CSV, JSON Lines, or mappings from Python."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from handful.batch.json_tasks import read_json_tasks, task_from_fields
from handful.batch.task import Task
from handful.core.errors import TaskError
from handful.core.files import expand_home
from handful.inputs.folders import is_clutter
from handful.inputs.paths import path_text
from handful.inputs.table import TableRow, read_table
from handful.inputs.text import Text

TasksLike: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

COLUMNS = ("task", "role", "image", "label")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_tasks(tasks: TasksLike) -> Iterator[Task]:
    """A fault within one task travels with that task. A fault in the whole, such as a repeated id, is raised."""
    if isinstance(tasks, str | os.PathLike):
        stream = _tasks_at(expand_home(Path(tasks)))
    elif isinstance(tasks, Mapping):
        raise TaskError("the tasks are one mapping: pass a list of them, each with an id, a support and a target")
    else:
        stream = (task_from_fields(fields, f"item {number}", Path.cwd()) for number, fields in enumerate(tasks))
    places: dict[str, str] = {}
    for task in stream:
        if task.id in places:
            raise TaskError(f"two tasks have the id {task.id!r} ({places[task.id]} and {task.place}): rename one")
        places[task.id] = task.place
        yield task


def list_ids(path: Path) -> list[str]:
    """Read all of TASKS, so that a mistake in the whole stops the batch before any work."""
    faults = {task.id: task.fault for task in read_tasks(path)}
    if not faults:
        raise TaskError(f"{path} holds no tasks")
    if all(faults.values()):
        raise TaskError(f"{path} holds no task that can be read: {next(iter(faults.values()))}")
    return list(faults)


def _tasks_at(path: Path) -> Iterator[Task]:
    suffix = path.suffix.lower()
    try:
        if not path.exists():
            raise TaskError(f"the tasks {path} do not exist: check the path")
        if path.is_dir():
            yield from _folder_tasks(path)
        elif path.is_file() and suffix in JSON_SUFFIXES:
            yield from read_json_tasks(path)
        elif path.is_file() and suffix in TABLE_SUFFIXES:
            yield from _table_tasks(path)
        else:
            raise TaskError(f"the tasks {path} are not a folder, a .jsonl file or a .csv file: save them as one")
    except OSError as error:
        raise TaskError(f"{path} cannot be read: {str(error.strerror).lower()}") from error


def _folder_tasks(folder: Path) -> Iterator[Task]:
    names = sorted(entry.name for entry in folder.iterdir() if not is_clutter(entry.name) and not entry.is_file())
    if {"support", "target"} <= {name.lower() for name in names}:
        raise TaskError(f"{folder} is a single task: pass the folder above it, or use handful predict")
    for name in names:
        task = Task(path_text(name), path_text(str(folder / name)), (folder / name).absolute())
        try:
            # In reverse, so that the folder `support` wins over a `support.zip` beside it.
            parts = {entry.stem.lower(): entry.name for entry in sorted(task.folder.iterdir(), reverse=True)}
            task.support, task.target, task.truth = parts["support"], parts["target"], parts.get("truth", [])
        except KeyError as error:
            task.fault = f"{task.place} has no folder called {error.args[0]}: a task needs support and target"
        except OSError as error:
            task.fault = f"{task.place} cannot be read: {str(error.strerror).lower()}"
        yield task


def _table_tasks(path: Path) -> Iterator[Task]:
    """A task's rows may be scattered. A first pass finds where each ends, so only unfinished ones are held."""
    last_lines = {}
    for row in read_table(path, COLUMNS, ["text"]):
        if not row.cells["task"]:
            raise TaskError(f"{path}, line {row.line}: the task is empty; name it on every row")
        last_lines[row.cells["task"]] = row.line

    waiting: dict[str, list[TableRow]] = defaultdict(list)
    ids = iter(last_lines)
    next_id = next(ids, None)
    for row in read_table(path, COLUMNS, ["text"]):
        waiting[row.cells["task"]].append(row)
        while next_id in waiting and last_lines[next_id] <= row.line:
            yield _task_from_rows(next_id, waiting.pop(next_id), path)
            next_id = next(ids, None)


def _task_from_rows(task_id: str, rows: list[TableRow], path: Path) -> Task:
    support: list[tuple[str | Text, str]] = []
    classifiers, target, truth, faults = [], [], [], []
    for row in rows:
        role, image, label = row.cells["role"], row.cells["image"], row.cells["label"]
        # Beside an image, the column is some other table's, such as its captions.
        if row.cells["text"] and not image and label and role.lower() == "support":
            try:
                support.append((Text(row.cells["text"]), label))
            except TaskError as error:
                faults.append(f"line {row.line}: {error}")
        elif not image:
            faults.append(f"line {row.line}: the image is empty; fill it in or remove the row")
        elif role.lower() == "target":
            target.append(image)
            if label:
                truth.append((image, label))
        elif role.lower() == "classifier":
            classifiers.append(image)
        elif role.lower() != "support":
            faults.append(f"line {row.line}: the role is {role!r}; write support or target, or classifier")
        elif label:
            support.append((image, label))
        else:
            faults.append(f"line {row.line}: the label is empty; a support image needs one")
    place = f"line {rows[0].line}"
    if classifiers and (support or len(classifiers) > 1):
        faults.append(f"{place}: a task with a classifier has no other support; keep one")
    examples = classifiers[0] if classifiers else support
    return Task(task_id, place, path.parent.absolute(), examples, target, truth, faults[0] if faults else None)
