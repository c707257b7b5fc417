"""What the commands say, and how they end. Answers go to standard output, and all else to standard error."""

import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from handful.errors import HandfulError
from handful.render.text import printable

FAILED = 1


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
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """A `progress(done, total)` callback. The bar shows only on a terminal, and is gone at the end."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
