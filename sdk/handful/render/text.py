"""Plain-text tables. Names and labels come from strangers' files, so they are made harmless first."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from handful.core.wording import counted, printable
from handful.predictions import UNLIKE_ABOVE, Prediction, Predictions

SUMMARY_ROWS = 20
# One long name should not push every other row's columns off the screen.
MAX_ALIGNED_WIDTH = 60


def aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """The lines of a table. Nothing is cut or wrapped, so each row can be found with grep."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), MAX_ALIGNED_WIDTH) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()


def table_rows(result: Predictions, predictions: Sequence[Prediction]) -> list[list[str]]:
    """A header, and a row for each prediction."""
    rows = [["name", "label", "confidence", "unknown"]]
    for row in predictions:
        rows.append([row.name, "-" if row.error else str(row.label), _number(row.confidence), _number(row.unknown)])
    return [row[:-1] for row in rows] if result.unknown is None else rows


def summary(result: Predictions) -> str:
    """The table, with the middle of a long one left out."""
    half = SUMMARY_ROWS // 2
    if len(result) <= SUMMARY_ROWS:
        rows = table_rows(result, result[:])
    else:
        rows = table_rows(result, result[:half] + result[-half:])
        rows.insert(1 + half, ["..."] * len(rows[0]))
    lines = [*aligned(rows), printable(tally(result))]
    if result.doubtful_support:
        lines.append(printable(doubt_notice(result)))
    return "\n".join(lines)


def tally(result: Predictions) -> str:
    counts = Counter(result.labels)
    parts = [f"{label} {counts[label]:,}" for label in result.classes if counts[label]]
    if result.has_one_class and result.unknown is not None:
        unlike = (result.unknown > UNLIKE_ABOVE).sum()
        parts = [f"{unlike:,} unlike {result.classes[0]}, with unknown above {UNLIKE_ABOVE}"]
    skipped = [f"{counts[None]:,} skipped"] if counts[None] else []
    return f"{counted(len(result), 'target')}: {', '.join(parts + skipped)}"


def doubt_notice(result: Predictions) -> str:
    return f"support images that look mislabelled: {', '.join(result.doubtful_support)}"


def _number(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"
