"""Tables of images and labels. Each file format gives rows of named values, and `records.py` says what those mean."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from handful.inputs.layouts.tables import csv_file, json_file, parquet_file
from handful.inputs.layouts.tables.budget import Budget
from handful.inputs.layouts.tables.records import TableRecord, Values, as_records
from handful.inputs.source import Source

__all__ = ["READERS", "Budget", "TableRecord", "read_records"]

READERS: dict[str, Callable[[Source, Budget], Iterator[Values]]] = {
    ".csv": csv_file.read,
    ".tsv": csv_file.read,
    ".json": json_file.read,
    ".jsonl": json_file.read_lines,
    ".ndjson": json_file.read_lines,
    ".parquet": parquet_file.read,
}


def read_records(table: Source, budget: Budget, *, only_named: bool = False) -> list[TableRecord]:
    """With `only_named`, no column is taken for the label just because there is no other."""
    budget.admit(table)
    read = READERS.get(PurePosixPath(table.name).suffix.lower(), csv_file.read)
    return as_records(budget.counted(read(table, budget), table), table.name, only_named)
