"""How the set head cuts a row of features into views of one width."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

READER = "backbone.reader."
"""The prefix of the weights that read an encoder's outputs. Each has a row for each view."""
SHORT_REACH = {"backbone.copy_ruler.reach": np.array([-1.5, 0], np.float32)}
"""How near a copy is was learned for one encoder. With another, it is within a tenth of the usual distance."""


def view_columns(widths: Sequence[int], width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The columns [views, width] of outputs of these widths, and which of them are not padding.

    The usual width is the one that most columns' outputs have. A wider output makes several views.
    """
    width = width or max(sorted(widths), key=lambda each: each * widths.count(each))
    parts = [(first, end) for start, end in pairwise(np.cumsum([0, *widths])) for first in range(start, end, width)]
    firsts, ends = np.array(parts, np.int64).T[..., None]
    columns = firsts + np.arange(width)
    return np.minimum(columns, ends - 1), columns < ends


def neutral_reader(widths: Sequence[int], embedding_size: int, rank: int = 1) -> dict[str, np.ndarray]:
    """The reader's weights for outputs that the head was not trained on."""
    columns, is_real = view_columns(widths)
    return {
        "columns": columns,
        "mean": np.zeros(columns.shape, np.float32),
        "scale": is_real.astype(np.float32),
        "nuisance": np.zeros((*columns.shape, rank), np.float16),
        "unit": np.zeros((len(columns), 1), np.float32),
        "embeddings": np.zeros((len(columns), embedding_size), np.float32),
    }
