"""Bringing OUT up to date with TASKS: the same steps start a batch and resume it."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from handful.batch.journal import Journal, sole_writer
from handful.batch.published import Pins
from handful.batch.readers import list_ids, read_tasks
from handful.batch.scorer import Options, Scorer
from handful.batch.stream import from_one_model, open_scorer
from handful.batch.summary import Summary
from handful.batch.table import check_replaceable, write_table
from handful.batch.task import Task
from handful.bundle.catalog import DEFAULT_MODEL, SHIPPED, find_bundles
from handful.core.errors import OutputError, TaskError
from handful.core.files import writing
from handful.core.settings import Settings
from handful.core.terminal import progress_bar

logger = logging.getLogger(__name__)


def update_output(tasks: Path, out: Path, options: Options, settings: Settings) -> Summary:
    journal_path = _journal_path(out)
    ids = list_ids(tasks)
    scorer, pins = open_scorer(options, settings), Pins(options.server)
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with sole_writer(journal_path):
            journal = Journal(journal_path)
            _check_method(journal, scorer.model_id, options.transductive, _shipped_name(options, settings))
            if out != journal_path:
                check_replaceable(journal, out)
            unchanged = _unchanged(tasks, ids, journal, pins, settings)
            retired = _retired(journal, ids)

            # From here on OUT changes. What is out of date goes first, so that no task is ever there twice.
            if out != journal_path:
                out.unlink(missing_ok=True)
            kept = unchanged | set(retired)
            journal.keep(task_id for task_id in journal.entries if task_id in kept)
            if pending := set(ids) - unchanged:
                _score(tasks, pending, scorer, journal, pins)

            journal.keep([*ids, *retired])
            if out != journal_path:
                write_table(journal, out)
            return Summary(islice(journal.records(), len(ids)), kept=len(unchanged), retired=len(retired))


def _journal_path(out: Path) -> Path:
    if out.is_dir() or out.suffix.lower() not in (".jsonl", ".csv"):
        raise OutputError(f"{out} cannot be OUT: name a file that ends in .jsonl or .csv")
    return out.with_name(f"{out.name}.jsonl") if out.suffix.lower() == ".csv" else out


def _shipped_name(options: Options, settings: Settings) -> str:
    """Of the model, if it is one that an upgrade of handful may have replaced."""
    name = options.model or DEFAULT_MODEL
    return name if not options.server and find_bundles(settings).get(name) == SHIPPED / name else ""


def _check_method(journal: Journal, model_id: str, transductive: bool, shipped_name: str) -> None:
    for earlier_name, earlier_id, earlier_transductive in journal.methods:
        is_other_model = earlier_id not in (model_id, None)
        if is_other_model and earlier_name == shipped_name:
            logger.warning("%s keeps the answers of an earlier %s model (%s)", journal.path, shipped_name, earlier_id)
        elif is_other_model:
            raise OutputError(
                f"{journal.path} holds answers of the model_id {earlier_id}, and this model's is {model_id}:"
                " use the same model, or choose another OUT"
            )
        if earlier_transductive != transductive:
            raise OutputError(
                f"{journal.path} was written {'with' if transductive else 'without'} --no-transductive:"
                " do the same now, or choose another OUT"
            )


def _unchanged(tasks: Path, ids: list[str], journal: Journal, pins: Pins, settings: Settings) -> set[str]:
    """The finished tasks whose images and labels are still the same."""
    finished = {task_id for task_id in ids if (entry := journal.entries.get(task_id)) and entry.fingerprint}
    total = len(finished)
    unchanged = set()
    unreadable, first_error = 0, None
    with progress_bar("Checking finished tasks") as progress:
        for done, task in enumerate(pins.pinned(_only(tasks, finished)), start=1):
            try:
                if task.read(settings).fingerprint() == journal.entries[task.id].fingerprint:
                    unchanged.add(task.id)
            except TaskError as error:
                unreadable, first_error = unreadable + 1, first_error or error
            progress(done, total)
    if unreadable == total > 1:  # More likely a disk that is not mounted than a wish to lose every answer.
        raise TaskError(
            f"none of the {total:,} finished tasks can be read now, so {journal.path} is left as it is: {first_error}"
        )
    return unchanged


def _score(tasks: Path, pending: set[str], scorer: Scorer, journal: Journal, pins: Pins) -> None:
    total, wanted = len(pending), pins.pinned(_only(tasks, pending))
    with closing(from_one_model(scorer, wanted)) as records, progress_bar("Scoring") as progress:
        progress(0, total)
        for done, record in enumerate(records, start=1):
            journal.append(record)
            progress(done, total)
    if pending:
        raise TaskError(f"{tasks} changed while it was scored: run the command again")


def _retired(journal: Journal, ids: list[str]) -> list[str]:
    """Tasks that have left TASKS keep their answers, and lose their errors."""
    current = set(ids)
    return [task_id for task_id, entry in journal.entries.items() if entry.answered and task_id not in current]


def _only(tasks: Path, wanted: set[str]) -> Iterator[Task]:
    """Each task that is found is struck off `wanted`."""
    for task in read_tasks(tasks) if wanted else ():
        if task.id in wanted:
            wanted.remove(task.id)
            yield task
