"""CSV whose cells stay text in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence

from handful.core.wording import printable
from handful.inputs.table import FORMULA_STARTS, GUARD

BYTE_ORDER_MARK = "\ufeff"


def cell(value: object) -> str:
    """A missing value is empty. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6f}"
    text = printable(value)
    is_formula = text.lstrip().startswith(FORMULA_STARTS) and not text.removeprefix("-").isdecimal()
    return GUARD + text if is_formula else text


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def csv_text(records: Sequence[Mapping[str, object]]) -> str:
    """The keys of the first record are the header."""
    return csv_lines([*records[:1], *(record.values() for record in records)])


def excel_mark(parts: Iterable[str]) -> str:
    """What a CSV file starts with. Excel reads UTF-8 only after a mark, and ASCII is better off without one."""
    return "" if all(part.isascii() for part in parts) else BYTE_ORDER_MARK
