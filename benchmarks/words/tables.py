"""Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from handful.core.intervals import Z


def print_table(corner: str, columns: Iterable[str], rows: Mapping[str, Sequence[float]], digits: int = 1) -> None:
    header = [corner, *columns]
    lines = [header, *([name, *(f"{value:.{digits}f}" for value in values)] for name, values in rows.items())]
    texts = [f"| {' | '.join(line)} |" for line in lines]
    print(texts[0], "|---" * len(header) + "|", *texts[1:], "", sep="\n", flush=True)


def with_interval(cells: Sequence[np.ndarray]) -> str:
    """The mean of the cells' means, and its 95% interval over the tasks of each."""
    variance = sum(cell.var(ddof=1) / len(cell) for cell in cells) / len(cells) ** 2
    return f"{np.mean([cell.mean() for cell in cells]):+.1f} ± {Z * variance**0.5:.1f}"
