"""A table that is given by itself. Its paths start from its folder, or from a folder of images beside it."""

import os
from contextlib import suppress
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs.archives import SPREADSHEETS
from handful.inputs.folder_names import is_container
from handful.inputs.layouts.data_set import DataSet
from handful.inputs.layouts.matching import FileIndex, with_images
from handful.inputs.layouts.pile_finder import PileFinder
from handful.inputs.layouts.tables import Budget, TableRecord, read_records
from handful.inputs.paths import path_text
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import resolve_path

MAX_DEPTH = 2


def read(table: Path, settings: Settings) -> DataSet:
    if table.suffix.lower() in SPREADSHEETS:
        raise TaskError(f"{table} is a spreadsheet: save it as 'CSV UTF-8', with the columns image,label")
    records = read_records(Source(str(table), table), Budget(is_packed=False))
    finder = PileFinder(table, settings)

    def own_file(record: TableRecord) -> Source | None:
        content = None if record.embedded else finder.content(resolve_path(record.path, table.parent))
        return Source(record.name, content, SUPPORT) if content else None

    entries = [record.entry(own_file(record)) for record in records]
    # The names in our own tables start from whatever folder was labelled, which `PileFinder` looks for.
    if not any(entry.image for entry in entries) and not all(record.is_from_pile for record in records):
        entries = with_images(records, FileIndex(_files_near(table, table.parent)), table.name)
    return DataSet(str(table), entries, table=table)


def _files_near(table: Path, folder: Path, depth: int = 0) -> list[Source]:
    """Those beside the table, and in folders that are called like it, or `images`, `train` and the like."""
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            path = folder / entry.name
            if entry.is_file():
                files.append(Source(path_text(path.relative_to(table.parent).as_posix()), path, SUPPORT))
            elif depth < MAX_DEPTH and (depth or is_container(entry.name) or entry.name == table.stem):
                files += _files_near(table, path, depth + 1)
    return files
