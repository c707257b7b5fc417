"""What the commands say, and how they end. Answers go to standard output, and all else to standard error."""

import atexit
import io
import logging
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import NoReturn

import typer

from handful.core.errors import HandfulError
from handful.core.threads import Progress
from handful.core.wording import printable

FAILED = 1
# A log's progress lines start this far apart, and thin out to a tenth of the time so far.
FIRST_LOG_SECONDS = 10
MOST_LOG_SECONDS = 120


class Terminated(SystemExit):
    """Raised on SIGTERM and SIGHUP, so that drafts are removed and workers are stopped on the way out."""


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


def run(app: typer.Typer) -> None:
    """Run a command, so that an error is one line. Typer ends with 2 on bad usage, and with 130 on Ctrl-C."""
    logging.getLogger("handful").handlers = [_Warnings(logging.WARNING)]
    warnings.filterwarnings("ignore", module="PIL")  # It remarks on broken metadata, without naming the file.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would write a file in a code page that lacks most scripts.
    try:
        try:
            with _unwinding_on_signals():
                app()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        sys.stdout = io.StringIO()
        sys.exit(FAILED)
    except HandfulError as error:
        _fail(error)
    except OSError as error:
        _fail(f"{error.filename or 'the output'}: {(error.strerror or str(error)).lower()}")
    except MemoryError:
        _fail("out of memory: lower HANDFUL_THREADS, or use fewer or smaller images")


def _fail(message: object) -> NoReturn:
    sys.stdout = io.StringIO()  # If the fault is a full disk, the flush at exit would report it again.
    say(f"error: {message}")
    sys.exit(FAILED)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """The process still ends by the signal, as shells and service managers expect, but only after it has tidied up."""
    wanted = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    numbers = [number for number in wanted if signal.getsignal(number) is signal.SIG_DFL]  # Not under nohup.
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends it twice.
            raise Terminated(128 + number)

    def end_by_signal() -> None:
        if received:
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])

    atexit.register(end_by_signal)  # Now, so that it runs after those of the libraries that the command loads.
    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        if not received:
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)


def progress_bar(description: str) -> AbstractContextManager[Progress]:
    """A `progress(done, total)` callback. A terminal gets a bar that is gone at the end, and a log plain lines."""
    return _bar(description) if sys.stderr.isatty() else _log_lines(description)


@contextmanager
def _bar(description: str) -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    text = bars.TextColumn("{task.description}", markup=False)
    columns = text, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _log_lines(description: str) -> Iterator[Progress]:
    """A thread writes them, so that a stage that has nothing to count still shows that it is alive."""
    start = time.monotonic()
    first = done = total = 0
    ended = threading.Event()

    def progress(now_done: int, now_total: int) -> None:
        nonlocal first, done, total
        first, done, total = first if total else now_done, now_done, now_total  # A resumed run starts above 0.

    def write_lines() -> None:
        while not ended.wait(min(max(FIRST_LOG_SECONDS, (time.monotonic() - start) / 10), MOST_LOG_SECONDS)):
            spent = time.monotonic() - start
            parts = [f"{done:,} of {total:,}"] if total else []
            parts.append(f"{timedelta(seconds=round(spent))} so far")
            if first < done < total:
                parts.append(f"about {timedelta(seconds=round(spent / (done - first) * (total - done)))} left")
            say(f"{description}: {', '.join(parts)}")

    threading.Thread(target=write_lines, daemon=True).start()
    try:
        yield progress
    finally:
        ended.set()
