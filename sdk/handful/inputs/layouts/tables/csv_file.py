"""CSV and TSV, where everything is text."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from handful.inputs.columns import FOLDER_COLUMNS, IMAGE_COLUMNS, LABEL_COLUMNS, column_key, other_columns, usual_column
from handful.inputs.layouts.tables.budget import Budget
from handful.inputs.layouts.tables.records import BOX_COLUMNS, KEPT_COLUMNS, Missing, Values
from handful.inputs.source import Source
from handful.inputs.table import NoHeaderError, read_columns

# How R, pandas, Excel and databases write a missing value.
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
MAX_LIST_LETTERS = 1000
# In the tables that handful writes, each label is meant as it stands.
OWN_COLUMNS = ("check", "confidence")
USUAL_HEADER = "image,label"


def read(table: Source, budget: Budget) -> Iterator[Values]:
    try:
        yield from _rows(table, is_label_named=True)
    except NoHeaderError:
        yield from _rows(table, is_label_named=False)


def _rows(table: Source, *, is_label_named: bool) -> Iterator[Values]:
    labels: list[str] = []

    def choose(header: list[str]) -> dict[str, str | None] | None:
        labels[:] = filter(None, [usual_column(header, LABEL_COLUMNS)] if is_label_named else other_columns(header))
        if not labels or usual_column(header, IMAGE_COLUMNS) is None:
            return None
        known = set(
            map(
                column_key,
                (*IMAGE_COLUMNS, *FOLDER_COLUMNS, *KEPT_COLUMNS, *BOX_COLUMNS, *OWN_COLUMNS, "annotation_id"),
            )
        )
        return {column: column for column in header if column in labels or column_key(column) in known}

    for row in read_columns(table, choose, USUAL_HEADER):
        values: dict[str, object] = dict(row.cells)
        if usual_column(values, OWN_COLUMNS) is None:
            values |= {column: _value(row.cells[column], row.text) for column in labels}
        yield f"{table.name}, line {row.line}", values


def _value(cell: str, line: str) -> object:
    """R tells a missing value from the text "NA" by quotes. pandas and Label Studio write lists as code."""
    if cell in MISSING and f'"{cell}"' not in line:
        return Missing(cell)
    if cell.startswith(("['", '["', '{"choices"', "[]")) and len(cell) < MAX_LIST_LETTERS:
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(cell)
    return cell
