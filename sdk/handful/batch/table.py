"""A journal as CSV, with one row for each target."""

from collections.abc import Iterator
from pathlib import Path

from handful.batch.journal import Journal
from handful.core.errors import OutputError
from handful.core.files import replacing
from handful.render.spreadsheet import csv_lines, excel_mark

COLUMNS = ("task", "name", "label", "confidence", "unknown", "label_before_critic", "truth", "error")


def write_table(journal: Journal, path: Path) -> None:
    with replacing(path.resolve()) as draft, draft.open("wb") as file:
        file.write(excel_mark(_chunks(journal)).encode())
        file.writelines(map(str.encode, _chunks(journal)))


def check_replaceable(journal: Journal, path: Path) -> None:
    """Refuse a file that holds anything but the journal's rows, such as a reviewer's corrections."""
    if not path.exists() or not path.stat().st_size:
        return
    if not journal.entries:
        raise OutputError(f"{path} exists, and there is no journal {journal.path.name} beside it: choose another OUT")
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        if any(file.read(len(chunk)) != chunk for chunk in _chunks(journal)) or file.read(1):
            raise OutputError(
                f"{path} has been changed, or {journal.path.name} has: move the CSV away, and a new one is written"
            )


def _chunks(journal: Journal) -> Iterator[str]:
    yield csv_lines([COLUMNS])
    for record in journal.records():
        rows = [{"error": record.error.message}] if record.error else map(vars, record.predictions)
        yield csv_lines([record.id, *map(row.get, COLUMNS[1:])] for row in rows)
