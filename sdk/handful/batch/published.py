"""Tasks whose support is a classifier on the server."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from handful.batch.task import Task
from handful.core.errors import TaskError, UnknownClassifierError
from handful.inputs.table import resolve_path
from handful.wire.published import Reference, Version


class Pins:
    """Each name's versions are looked up once, so that a publish during a batch does not split it."""

    def __init__(self, server: str | None) -> None:
        self._server = server
        self._versions: dict[str, list[Version]] = {}

    def pinned(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for task in tasks:
            wanted = _reference(task) if self._server else None
            yield self._pinned(task, wanted) if wanted else task

    def _pinned(self, task: Task, wanted: Reference) -> Task:
        for each in self._versions_of(wanted.name):
            if each.version == wanted.version or (each.current and not wanted.version):
                return replace(task, support=Reference(wanted.name, each.version), classes=each.classes)
        return replace(task, fault=f"the support {task.support} is neither a path nor a classifier on the server")

    def _versions_of(self, name: str) -> list[Version]:
        from handful.client import Client

        if name not in self._versions:
            self._versions[name] = []
            with Client(self._server or "") as client, suppress(UnknownClassifierError):
                self._versions[name] = client.versions(name)
        return self._versions[name]


def _reference(task: Task) -> Reference | None:
    """A path that exists is always a path."""
    if isinstance(task.support, str) and not task.fault:
        with suppress(TaskError):
            wanted = Reference.parse(task.support)
            return None if os.path.lexists(resolve_path(task.support, task.folder)) else wanted
    return None
