"""CSV whose cells stay text in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping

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


def csv_text(records: Iterable[Mapping[str, object]]) -> str:
    """The keys of the first record are the header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for number, record in enumerate(records):
        if number == 0:
            writer.writerow(map(cell, record))
        writer.writerow(map(cell, record.values()))
    return text.getvalue()


def excel_mark(parts: Iterable[str]) -> str:
    """What a CSV file starts with. Excel reads UTF-8 only after a mark, and ASCII is better off without one."""
    return "" if all(part.isascii() for part in parts) else BYTE_ORDER_MARK
