"""CSV files as people and spreadsheets save them."""

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeAlias

from handful.errors import TaskError
from handful.files import expand_home
from handful.inputs.paths import exists

DELIMITERS = ",;\t|"
# Exports put a title or a `sep=` line above the header.
HEADER_SEARCH_LINES = 50
FORMULA_STARTS = ("=", "+", "-", "@")
GUARD = "'"
"""We write it before text that a spreadsheet would run as a formula."""

Column: TypeAlias = str | tuple[str, ...]
"""A name, or several of which the first that a table has is used."""

IMAGE_COLUMNS = ("image", "img", "image_path", "path", "file_path", "filepath", "file_name", "filename", "file", "name")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """The text under each column that was asked for, stripped and unguarded. A missing cell is empty."""


def read_table(path: Path, required: Sequence[Column], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Stream the rows that are not blank. Columns may come in any order and letter case, among others."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from _rows(file, path, required, optional)
    except UnicodeDecodeError as error:
        raise TaskError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    except OSError as error:
        raise TaskError(f"{path} cannot be read: {str(error.strerror).lower()}") from error


def resolve_path(text: str, folder: Path) -> Path:
    """A path that is written in a file in `folder`, perhaps on Windows, or on macOS, which stores accents apart."""
    spellings = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    paths = [folder / expand_home(Path(spelling.replace("\\", "/"))) for spelling in spellings]
    return paths[0] if len(paths) == 1 else next(filter(exists, paths), paths[0])


def _rows(file: TextIO, path: Path, required: Sequence[Column], optional: Sequence[str]) -> Iterator[Row]:
    header_line, delimiter, header = _find_header(file, path, required)
    columns = [*_present(required, header), *optional]
    for column in columns:
        if header.count(column) > 1:
            raise TaskError(f"{path}, line {header_line}: two columns are called {column}; rename one")

    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    line = header_line + 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells[len(header) :]):
                raise TaskError(
                    f"{path}, line {line}: there are more cells than columns; quote text that holds {delimiter!r}"
                )
            named = dict(zip(header, cells, strict=False))
            wanted = {column: _unguarded(named.get(column, "")) for column in columns}
            if any("\n" in cell or "\r" in cell for cell in wanted.values()):
                raise TaskError(f"{path}, line {line}: a cell runs over several lines; close its quotes")
            repeats_header = [cell.lower() for cell in cells] == header
            if any(wanted.values()) and not repeats_header:
                yield Row(line, wanted)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise TaskError(f"{path}, line {line}: {error}; close its quotes") from error


def _find_header(file: TextIO, path: Path, required: Sequence[Column]) -> tuple[int, str, list[str]]:
    """The first line that names the required columns, and the delimiter with which it does."""
    for line, text in enumerate(islice(file, HEADER_SEARCH_LINES), start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip().lower() for cell in cells]
            if len(_present(required, header)) == len(required):
                return line, delimiter, header
    usual = ",".join(_names(column)[0] for column in required)
    raise TaskError(f"{path} has no header that names its columns: start it with the line {usual}")


def _present(columns: Sequence[Column], header: Sequence[str]) -> list[str]:
    return [found[0] for column in columns if (found := [name for name in _names(column) if name in header])]


def _names(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def _unguarded(cell: str) -> str:
    text = cell.removeprefix(GUARD).lstrip()
    return text if text.startswith(FORMULA_STARTS) else cell
