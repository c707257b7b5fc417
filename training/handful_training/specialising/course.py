"""A run's time budget, and the checkpoint from which it resumes."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import BaseModel
from torch import nn

from handful.core.files import writing
from handful.core.terminal import progress_bar, say
from handful_training.runs.checkpoint import Checkpoint
from handful_training.runs.setup import LOCK_FILE, locked
from handful_training.specialising.verdict import Verdict

CHECKPOINT_FILE = ".specialising.safetensors"
CHECKPOINT_SECONDS, LEAST_UPDATES = 15, 3


class StageRecord(BaseModel):
    seconds: float
    """The time that it was given."""
    done: float = 0
    updates: int = 0


class Findings(BaseModel):
    archive: str
    """A hash of its images and labels."""
    changes: list[str] | None = None
    stages: dict[str, StageRecord] = {}
    verdict: Verdict | None = None


class Course:
    """Time counts from `started`, by `time.monotonic`, and adds up over resumptions."""

    def __init__(self, folder: Path, parts: nn.Module, archive: str, minutes: float, started: float) -> None:
        self.path, self.parts, self.findings = folder / CHECKPOINT_FILE, parts, Findings(archive=archive)
        self.budget, self.started, self.saved_at = 60 * minutes, started, time.monotonic()
        if not self.path.exists():
            return
        last = Checkpoint.read(self.path)
        if last.history[0]["archive"] != archive:
            say("the images have changed since the last run was stopped, so this starts again")
            return
        parts.load_state_dict(last.weights)
        self.findings, self.started = Findings.model_validate(last.history[0]), time.monotonic() - last.seconds
        say(f"resuming after {last.seconds / 60:.1f} of {minutes:g} minutes")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float:
        return max(0, self.budget - self.seconds)

    def is_done(self, stage: str) -> bool:
        return stage in self.findings.stages and self.findings.stages[stage].done >= 1

    def steps(self, stage: str, seconds: float, most_updates: int) -> Iterator[float]:
        """How much of the stage is done, before each update. It ends with its time, or else with its updates."""
        record = self.findings.stages.setdefault(stage, StageRecord(seconds=seconds))
        with progress_bar(f"{stage}, seconds") as progress:
            while record.done < 1:
                begun = time.monotonic()
                yield record.done
                share = (time.monotonic() - begun) / record.seconds if record.seconds > 0 else math.inf
                record.done += min(1 / LEAST_UPDATES, max(1 / most_updates, share))
                record.updates += 1
                progress(round(min(1, record.done) * record.seconds), round(record.seconds))
                if record.done >= 1 or time.monotonic() > self.saved_at + CHECKPOINT_SECONDS:
                    self.save()

    def save(self) -> None:
        Checkpoint(self.parts.state_dict(), {}, 0, self.seconds, [self.findings.model_dump()]).write(self.path)
        self.saved_at = time.monotonic()


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Keeps other commands out. The checkpoint goes if the block ends well, and so does a folder that is left empty."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as afterwards, locked(folder):
        afterwards.callback(_tidy, folder)
        yield
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def _tidy(folder: Path) -> None:
    (folder / LOCK_FILE).unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()
