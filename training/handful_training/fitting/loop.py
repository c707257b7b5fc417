"""Training from one checkpoint to the end, or to a stop: epochs, logs and further checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean

import torch
from torch.utils.tensorboard import SummaryWriter

from handful.core.errors import ModelError
from handful.core.terminal import progress_bar, say
from handful_training.fitting.collapse import collapses
from handful_training.fitting.trainer import DivergedError, Trainer
from handful_training.messages import warn
from handful_training.model.weights import stored_weights
from handful_training.runs.checkpoint import Checkpoint
from handful_training.runs.run import LAST_FILE, Run

CHECKPOINT_SECONDS = 60
LOG_EVERY = 10


class TrainingLoop:
    def __init__(self, run: Run, trainer: Trainer, resumed: Checkpoint | None) -> None:
        self.run = run
        self.trainer = trainer
        self.world = trainer.world
        self.train_config = run.config.train
        self.updates = self.saved_updates = resumed.updates if resumed else 0
        self.history = list(resumed.history) if resumed else []
        self.saved_at = time.monotonic()
        self.started_at = self.saved_at - (resumed.seconds if resumed else 0)
        self.recent: list[dict[str, float]] = []
        self.collapsed: set[str] = set()
        self.board: SummaryWriter | None = None

    def train(self, deadline: float = math.inf) -> bool:
        """Whether the run reached its last update. Ctrl-C, SIGTERM and the deadline stop it at a checkpoint."""
        with ExitStack() as stack:
            interrupted = stack.enter_context(_deferred_signals())
            progress = stack.enter_context(progress_bar("training"))
            if self.world.leads:
                logs = str(self.run.folder / "tensorboard")
                self.board = stack.enter_context(SummaryWriter(logs, purge_step=self.updates + 1))
            if "init" in self.run.record.data and self.trainer.validation and not self.history:
                self._end_epoch()  # The starting weights compete as epoch 0, in case training only harms them.
                self._save()
            stopping = False
            while self.updates < self.train_config.updates and not stopping:
                try:
                    self._advance()
                    stopping = self.world.any(interrupted.is_set() or time.monotonic() > deadline)
                    epoch_over = self.updates % self.train_config.updates_per_epoch == 0
                    if stopping or epoch_over or time.monotonic() > self.saved_at + CHECKPOINT_SECONDS:
                        self._save()
                except DivergedError as error:
                    raise DivergedError(f"{error}. {self._advice()}") from error
                except torch.OutOfMemoryError as error:
                    raise ModelError(
                        "the GPU is out of memory: set train.vmap = false, or use smaller tasks"
                    ) from error
                progress(self.updates, self.train_config.updates)
        if stopping and self.updates < self.train_config.updates:
            say(f"stopped at update {self.updates} of {self.train_config.updates}: the same command resumes")
        if interrupted.is_set():
            raise KeyboardInterrupt
        return self.updates >= self.train_config.updates

    def _advance(self) -> None:
        self.recent.append(self.trainer.update(self.updates))
        self.updates += 1
        if self.updates % LOG_EVERY == 0:
            self._log("train", _average(self.recent[-LOG_EVERY:]))
        if self.updates % self.train_config.updates_per_epoch == 0:
            self._end_epoch()

    def _end_epoch(self) -> None:
        validation, diagnosis = self.trainer.validate(), self.trainer.diagnose()
        self._log("diagnosis", diagnosis)
        self._log("validation", validation)
        epoch = self.updates // self.train_config.updates_per_epoch
        train, self.recent = _average(self.recent), []
        measured = {"train": train, "validation": validation, "diagnosis": diagnosis}
        self.history.append({"epoch": epoch, "updates": self.updates, **measured})
        say(
            f"epoch {epoch}/{self.train_config.epochs}  {_summary(train, validation, diagnosis)}{self._seconds():.0f} s"
        )
        for name, meaning in collapses(train | diagnosis):
            if name not in self.collapsed:
                self.collapsed.add(name)
                warn(meaning)

    def _save(self) -> None:
        if not self.world.leads:
            return
        weights = stored_weights(self.trainer.learner)
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise DivergedError(f"the weights turned NaN or infinite at update {self.updates}")
        self.run.save(Checkpoint(weights, self.trainer.optimizer.state(), self.updates, self._seconds(), self.history))
        self.saved_updates, self.saved_at = self.updates, time.monotonic()

    def _log(self, group: str, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            if self.board:
                self.board.add_scalar(f"{group}/{name}", value, self.updates)

    def _seconds(self) -> float:
        return time.monotonic() - self.started_at

    def _advice(self) -> str:
        kept = f"{self.run.folder / LAST_FILE} keeps update {self.saved_updates}. " if self.saved_updates else ""
        return f"{kept}Run again with a lower train.learning_rate, or with train.clip_norm"


def _average(updates: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(metrics[name] for metrics in updates) for name in updates[0]} if updates else {}


def _summary(train: dict[str, float], validation: dict[str, float], diagnosis: dict[str, float]) -> str:
    summary = f"loss {train['loss']:.3f}  accuracy {train['accuracy']:.2%}  " if train else ""
    if validation:
        summary += f"validation {validation['accuracy']:.2%} ± {100 * validation['accuracy_interval']:.2f}  "
    if "accuracy_before_critic" in validation:
        summary += f"before the critic {validation['accuracy_before_critic']:.2%}  "
    if diagnosis:
        summary += f"gate spread {diagnosis['gate_spread']:.3f}  "
    return summary


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Note Ctrl-C and SIGTERM, so that an update is never cut in half. A second one acts at once."""
    received = threading.Event()

    def critic_inputs() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        received.set()
        critic_inputs()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        critic_inputs()
