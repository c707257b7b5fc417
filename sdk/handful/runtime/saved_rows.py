"""Which of the features that came with some sources an embedder may use."""

from collections.abc import Callable, Sequence

import numpy as np

from handful.errors import TaskError
from handful.features.rows import EmbedderRecord, Row
from handful.inputs import Source
from handful.inputs.source import SUPPORT

# Two processors' features of one image differ by less than this share of their length.
ROUNDING = 0.05


def saved_rows(
    sources: Sequence[Source], own: EmbedderRecord | None, compute: Callable[[Source], np.ndarray | TaskError]
) -> list[Row | None]:
    """None where the image has to be embedded. Raises, before any work, if a source has no image and no fitting row."""
    rows = [_usable_row(source, own) for source in sources]
    # The first release did not check its trunk, and names no outputs. One image shows whether the trunk was whole.
    unproven = [
        place
        for place, (source, row) in enumerate(zip(sources, rows, strict=True))
        if row and row.embedder and not row.embedder.outputs and source.content is not None
    ]
    if unproven and not _agree(rows[unproven[0]], compute(sources[unproven[0]])):
        for place in unproven:
            rows[place] = None
    return rows


def _usable_row(source: Source, own: EmbedderRecord | None) -> Row | None:
    row = source.features
    theirs = row.embedder if row else None
    if source.content is not None:  # Its features are only a cache.
        return row if row and own and theirs and theirs.fingerprint == own.fingerprint and row.fits(own) else None
    subject = "the support" if source.role == SUPPORT else f"the {source.role}"
    if not (row and theirs):
        raise TaskError(f"{subject} lacks its images, which this model needs: use the whole classifier file")
    if not (own and own.matches(theirs)):
        raise TaskError(
            f"{subject} lacks its images, and its features are of the embedder {theirs.name}, while this model has"
            f" {f'the embedder {own.name}' if own else 'no embedder'}: use the model that made them, or start again"
            " from the images"
        )
    if not row.fits(own):
        raise TaskError(f"{subject} lacks its images, and its features are damaged: copy its file again")
    return row


def _agree(saved: Row | None, fresh: np.ndarray | TaskError) -> bool:
    if saved is None or isinstance(fresh, TaskError):
        return True
    return bool(np.linalg.norm(saved.values() - fresh) <= ROUNDING * np.linalg.norm(fresh))
