"""CSV files as people and spreadsheets save them."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, product, tee
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from zipfile import BadZipFile
from zlib import error as DeflateError

from handful.core.errors import TaskError
from handful.core.files import expand_home
from handful.inputs.columns import usual_column
from handful.inputs.paths import exists
from handful.inputs.source import Source

DELIMITERS = ",;\t|"
# Exports put a title or a `sep=` line above the header.
HEADER_SEARCH_LINES = 50
FORMULA_STARTS = ("=", "+", "-", "@")
GUARD = "'"
"""We write it before text that a spreadsheet would run as a formula."""
PROBABILITY = "p("
"""How the column of each class starts in the table of `handful predict`."""

Column: TypeAlias = str | tuple[str, ...]
"""A name, or several of which the first that a table has is used."""
Chooser: TypeAlias = Callable[[list[str]], Sequence[str]]
"""From a line's cells to the columns to read. There are none if that line is no header."""


class UnknownTableError(TaskError):
    """The file is some other table than the one that was looked for."""


@dataclass(frozen=True)
class TableRow:
    line: int
    cells: dict[str, str]
    """The text under each column that was asked for, stripped and unguarded. A missing cell is empty."""
    text: str
    """As it is written, with its quotes."""


def read_table(table: Path | Source, required: Sequence[Column], optional: Sequence[str] = ()) -> Iterator[TableRow]:
    """Stream the rows that are not blank. Columns may come in any order and letter case, among others."""
    choices = [(column,) if isinstance(column, str) else column for column in required]
    found: dict[str, Any] = {}

    def choose(header: list[str]) -> list[str]:
        names = [next((name for name in choice if usual_column(header, [name])), "") for choice in choices]
        if all(names):
            found.update({name: usual_column(header, [name]) for name in (*names, *optional)})
        return list(filter(None, found.values()))

    file = Source(str(table), table) if isinstance(table, Path) else table
    for row in read_columns(file, [choose], ",".join(choice[0] for choice in choices)):
        yield replace(row, cells={name: row.cells.get(column, "") for name, column in found.items()})


def read_columns(table: Source, choosers: Sequence[Chooser], usual_header: str) -> Iterator[TableRow]:
    """The header is the first line that the first chooser takes, or else the next."""
    with open_text(table) as file:
        top = list(islice(file, HEADER_SEARCH_LINES))
        for choose, (line, text), delimiter in product(choosers, enumerate(top, start=1), DELIMITERS):
            cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            if columns := choose(header := [_unguarded(cell.strip()) for cell in cells]):
                yield from _rows(chain(top[line:], file), table.name, line, delimiter, header, columns)
                return
    raise UnknownTableError(f"{table.name} has no header that names its columns: start it with the line {usual_header}")


@contextmanager
def open_text(table: Source) -> Iterator[TextIO]:
    try:
        with table.open() as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    except UnicodeDecodeError as error:
        raise TaskError(f"{table.name} is not UTF-8 text: save it as 'CSV UTF-8', or as UTF-8") from error
    except OSError as error:
        raise TaskError(f"{table.name} cannot be read: {str(error.strerror).lower()}") from error
    except (BadZipFile, DeflateError, EOFError) as error:
        raise TaskError(f"{table.name} is damaged or cut short: make or copy its ZIP again") from error


def resolve_path(text: str, folder: Path) -> Path:
    """A path that is written in a file in `folder`, perhaps on Windows, or on macOS, which stores accents apart."""
    spellings = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    paths = [folder / expand_home(Path(spelling.replace("\\", "/"))) for spelling in spellings]
    return paths[0] if len(paths) == 1 else next(filter(exists, paths), paths[0])


def _rows(
    file: Iterator[str], name: str, header_line: int, delimiter: str, header: list[str], columns: Sequence[str]
) -> Iterator[TableRow]:
    lowered = [cell.lower() for cell in header]
    counts = Counter(lowered)
    for column in filter(None, columns):
        if counts[column.lower()] > 1 and not column.startswith(PROBABILITY):
            raise TaskError(f"{name}, line {header_line}: two columns are called {column.lower()}; rename one")

    lines, copies = tee(file)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = header_line + 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells[len(header) :]):
                raise TaskError(
                    f"{name}, line {line}: there are more cells than columns; quote text that holds {delimiter!r}"
                )
            named = dict(zip(header, cells, strict=False))
            wanted = {column: _unguarded(named.get(column, "")) for column in columns if column}
            if any("\n" in cell or "\r" in cell for cell in wanted.values()):
                raise TaskError(f"{name}, line {line}: a cell runs over several lines; close its quotes")
            next_line = header_line + reader.line_num + 1
            text = "".join(islice(copies, next_line - line))
            if any(wanted.values()) and [cell.lower() for cell in cells] != lowered:
                yield TableRow(line, wanted, text)
            line = next_line
    except csv.Error as error:
        raise TaskError(f"{name}, line {line}: {error}; close its quotes") from error


def _unguarded(cell: str) -> str:
    text = cell.removeprefix(GUARD).lstrip()
    return text if text.startswith(FORMULA_STARTS) else cell
