"""CSV and its kin."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from handful.inputs.columns import IMAGE_COLUMNS, LABEL_COLUMNS, TEXT_COLUMNS, other_columns, usual_column
from handful.inputs.layouts.tables.records import Missing, RawRow
from handful.inputs.source import Source
from handful.inputs.table import PROBABILITY, TableRow, read_columns

# How R, pandas, Excel and databases write a missing value.
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
MAX_LIST_LETTERS = 1000


def records(table: Source, with_words: bool = False) -> Iterator[RawRow]:
    """A header that names its label column is preferred, since a title line may look like one that does not."""

    def named(header: list[str]) -> list[str]:
        unread = {column for column in other_columns(header) if not column.startswith(PROBABILITY)}
        label, text = usual_column(header, LABEL_COLUMNS), usual_column(header, TEXT_COLUMNS) if with_words else None
        columns = header if text else unnamed(header)
        return [column for column in columns if column in (label, text) or column not in unread] if label else []

    def unnamed(header: list[str]) -> list[str]:
        return header if usual_column(header, IMAGE_COLUMNS) and other_columns(header) else []

    for row in read_columns(table, [named, unnamed], "image,label"):
        yield f"{table.name}, line {row.line}", _values(row)


def _values(row: TableRow) -> dict[str, object]:
    """R tells a missing value from the text "NA" by quotes. pandas and Label Studio write lists as code."""
    values: dict[str, object] = dict(row.cells)
    if not usual_column(values, ["check", "confidence"]):  # In handful's tables, each label is meant as it stands.
        for column, cell in row.cells.items():
            if cell in MISSING and f'"{cell}"' not in row.text:
                values[column] = Missing(cell)
            elif cell.startswith(("['", '["', '{"choices"', "[]")) and len(cell) < MAX_LIST_LETTERS:
                with suppress(ValueError, SyntaxError, TypeError):
                    values[column] = ast.literal_eval(cell)
    return values
