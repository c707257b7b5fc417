"""Batch output, version 1: one JSON object for each task."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, model_validator

from handful.batch.task import Contents, Task
from handful.core.errors import AccessError, HandfulError, ImageError, ServerError, UnknownModelError
from handful.core.intervals import Accuracy, accuracy
from handful.core.settings import Settings
from handful.result import Result
from handful.wire.protocol import Fault, Row, to_error, to_reply

FORMAT_VERSION = 1
VERSION_KEY = "handful_batch"
"""Comes first, so that even a half-written line shows whose it is."""

TaskRecord: TypeAlias = dict[str, Any]


class ServerLostError(ServerError):
    """The server stayed away for longer than a restart takes."""


def score_task(predict: Callable[[Contents], Result], settings: Settings, transductive: bool, task: Task) -> TaskRecord:
    """The task's record, which may be an error. Only what would fail every other task too is raised."""
    try:
        contents = task.read(settings)
        # Taken first, so that an image that changes while it is scored runs again next time.
        fingerprint = contents.fingerprint()
        result = predict(contents)
        if all(result.row_errors):
            raise ImageError(f"no target can be read: {result.row_errors[0]}")
    except (AccessError, UnknownModelError, ServerLostError):
        raise
    except HandfulError as error:
        return error_record(task.id, error)
    except Exception as error:  # Such as running out of memory: one task must not end the night's work.
        return error_record(task.id, HandfulError(f"{type(error).__name__}: {error}"))

    reply = to_reply(replace(result, maps=None))  # Maps would make the output forty times as large.
    marks = []
    for row in reply["predictions"]:
        if (truth := contents.truth.get(row["name"])) is not None:
            row["truth"] = truth
            if not row["error"]:
                marks.append(row["label"] == truth)
    record = {VERSION_KEY: FORMAT_VERSION, "id": task.id, **reply}
    record |= {"transductive": transductive, "fingerprint": fingerprint}
    if contents.has_words:
        record["words"] = True
    if marks:
        record["accuracy"] = accuracy(sum(marks), len(marks))
    if contents.unmatched_truth:
        record["unmatched_truth"] = contents.unmatched_truth
    return record


def has_own_model(record: TaskRecord) -> bool:
    """Whether the task, and not the batch, may have chosen the model."""
    return bool(record.get("classifier") or record.get("words"))


def error_record(task_id: str, error: HandfulError) -> TaskRecord:
    return {VERSION_KEY: FORMAT_VERSION, "id": task_id, **to_error(error)}


def to_line(record: TaskRecord) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n"


class StoredRow(Row):
    truth: str | None = None


class StoredRecord(BaseModel):
    """What resuming, the summary and the CSV read back from a line."""

    id: str
    error: Fault | None = None
    model: str | None = None
    model_id: str | None = None
    classifier: str | None = None
    words: bool = False
    transductive: bool = True
    fingerprint: str | None = None
    classes: list[str] = []
    doubtful_support: list[str] = []
    predictions: list[StoredRow] = []
    accuracy: Accuracy | None = None
    unmatched_truth: list[str] = []

    @model_validator(mode="after")
    def _is_an_answer_or_an_error(self) -> Self:
        if not (self.error or (self.model_id and self.fingerprint and self.predictions)):
            raise ValueError("neither an answer nor an error")
        return self
