"""One image, as the page shows it. static/ui/workbench.js describes the fields."""

import os
from pathlib import Path
from typing import Any

from handful.core.errors import TaskError
from handful.inputs import Label
from handful.project import Project

Json = dict[str, Any]


def card(name: str, **fields: object) -> Json:
    return {"key": name, "name": name, "source": None} | fields


def person_card(name: str, label: Label | None) -> Json:
    return card(name, source="person", label=_text(label))


def model_card(name: str, label: Label | None, confidence: float | None, only_class: Label | None) -> Json:
    unlike = _text(only_class) if label is None else None
    return card(name, source="model", label=_text(label), confidence=confidence, unlike=unlike)


def with_versions(project: Project, cards: list[Json]) -> list[Json]:
    return [each | {"version": version_of(project, each["name"])} for each in cards]


def version_of(project: Project, name: str) -> str:
    """Changes whenever the file does. It is empty if there is none."""
    status = _stat(project, name)
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}" if status else ""


def has_changed_since(project: Project, name: str, time: float) -> bool:
    status = _stat(project, name)
    return not status or max(status.st_mtime, status.st_ctime) > time


def _stat(project: Project, name: str) -> os.stat_result | None:
    try:
        # A name is its file's path, but for bytes that are not text. Asking the project takes longer.
        path = project.source(name).content if "\\x" in name else project.images / name
        assert isinstance(path, Path)
        return path.stat()
    except (OSError, TaskError, ValueError):
        return None


def _text(label: Label | None) -> str | None:
    return None if label is None else str(label)
