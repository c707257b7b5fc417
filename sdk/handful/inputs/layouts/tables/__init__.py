"""Tables of images and labels. Each file format gives rows of named values, and `records.py` says what those mean."""

from pathlib import PurePosixPath

from handful.inputs.archives import SPREADSHEETS, file_size
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.tables import csv_file, json_file, parquet_file
from handful.inputs.layouts.tables.budget import CELL_BYTES, LEAST_CELLS, TEXT_BYTES, Budget
from handful.inputs.layouts.tables.records import as_entries
from handful.inputs.source import Source
from handful.inputs.table import UnknownTableError

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".xml", *JSON_ENDINGS)
UNREAD_ENDINGS = (*SPREADSHEETS, ".xml", ".mat", ".rds", ".feather", ".arrow")
ENDINGS = {*TEXT_ENDINGS, *UNREAD_ENDINGS, ".parquet"}


def read_rows(table: Source, budget: Budget, *, only_named: bool = False, with_words: bool = False) -> list[Entry]:
    """Their files are not looked for yet. With `only_named`, no column is the label just because there is no other.

    `with_words` lets a row have a text in place of an image.
    """
    if (ending := PurePosixPath(table.name).suffix.lower()) in UNREAD_ENDINGS:
        kind = "a spreadsheet" if ending in SPREADSHEETS else "in a format that handful does not read"
        raise UnknownTableError(f"{table.name} is {kind}: save its labels as 'CSV UTF-8', with the columns image,label")
    if ending == ".parquet":
        found = parquet_file.records(table, budget)
    else:
        budget.spend(TEXT_BYTES * (file_size(table.content) or 0), table)
        found = json_file.records(table) if ending in JSON_ENDINGS else csv_file.records(table, with_words)
    records = []
    for record in found:
        budget.spend(CELL_BYTES * max(len(record[1]), LEAST_CELLS), table)
        records.append(record)
    return as_entries(records, table.name, only_named, with_words) if records else []
