"""The model's labels for the whole pile. They take seconds, so a thread works them out while the person goes on."""

import logging
import threading
import time
from dataclasses import dataclass, field, replace

from handful.core.errors import HandfulError
from handful.inputs import Label
from handful.project import Estimate, ExportRow, Project, Status

logger = logging.getLogger("handful.labelling")

LEAST_PAUSE_SECONDS = 1.5
WAIT_SECONDS = 0.3


@dataclass(frozen=True)
class Verdict:
    revision: int = -1
    rows: list[ExportRow] = field(default_factory=list)
    """The model's part of what an export writes, the least sure first."""
    only_class: Label | None = None
    time: float = 0
    """When the work on it began."""
    doubtful: int = 0
    estimate: Estimate = field(default_factory=Estimate)
    failure: str | None = None


def only_class(status: Status) -> Label | None:
    """The class, if the model has examples of just one."""
    return status.taught[0] if len(status.taught) == 1 else None


class Verdicts:
    def __init__(self, project: Project) -> None:
        self.latest = Verdict()
        self._project = project
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._pause = LEAST_PAUSE_SECONDS
        self._revision, self._changed = -1, 0.0

    def update(self, status: Status, *, is_wanted: bool) -> Verdict:
        """Unless it is wanted on screen, the work waits for a pause in the labelling, which it would slow down."""
        with self._starting:
            if status.revision != self._revision:
                self._revision, self._changed = status.revision, time.monotonic()
            is_due = is_wanted or not self._thread or time.monotonic() - self._changed > self._pause
            if self.latest.revision >= status.revision or status.embedding or not is_due:
                return self.latest
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work_out, args=[status], daemon=True)
                self._thread.start()
            thread = self._thread
        thread.join(WAIT_SECONDS if is_wanted else 0)
        return self.latest

    def _work_out(self, status: Status) -> None:
        project, started = self._project, time.monotonic()
        try:
            if not status.taught:
                self.latest = Verdict(status.revision)
                return
            began = time.time()
            rows = sorted((row for row in project.rows() if row.source == "model"), key=lambda row: row.confidence or 0)
            verdict = Verdict(status.revision, rows, only_class(status), began)
            if not status.audit_open:  # Both would tell whether the model agrees with the audit's answers so far.
                verdict = replace(verdict, doubtful=len(project.doubtful()), estimate=project.estimate())
            self.latest = verdict
        except HandfulError as error:
            self.latest = Verdict(status.revision, failure=str(error))
        except Exception:
            logger.exception("the model failed")
            self.latest = Verdict(status.revision, failure="the model failed: the terminal has the cause")
        self._pause = max(LEAST_PAUSE_SECONDS, time.monotonic() - started)
