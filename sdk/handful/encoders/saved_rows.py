"""Which of the features that came with some sources an encoder may use."""

from collections.abc import Callable, Sequence

import numpy as np

from handful.core.errors import TaskError
from handful.features.rows import EmbedderRecord, FeatureRow
from handful.inputs import Source
from handful.inputs.source import SUPPORT

# Two processors' features of one image differ by less than this share of their length.
ROUNDING = 0.05


def saved_rows(
    sources: Sequence[Source], own: EmbedderRecord | None, compute: Callable[[Source], np.ndarray | TaskError]
) -> list[FeatureRow | None]:
    """None where the image has to be embedded. `own` names the outputs that are wanted."""
    rows = [_usable_row(source, own) for source in sources]
    # A classifier that names no outputs was made without a check of the trunk. One image shows whether it was whole.
    unproven = [
        place
        for place, (source, row) in enumerate(zip(sources, rows, strict=True))
        if row and row.embedder and not row.embedder.outputs and source.content is not None
    ]
    if unproven and not _agree(rows[unproven[0]], compute(sources[unproven[0]])):
        for place in unproven:
            rows[place] = None
    return rows


def _usable_row(source: Source, own: EmbedderRecord | None) -> FeatureRow | None:
    row = source.features
    theirs = row.embedder if row else None
    if source.content is not None:  # Its features are only a cache.
        return (
            row if row and own and theirs and theirs.fingerprint == own.fingerprint and row.fits(own.outputs) else None
        )
    subject = "the support" if source.role == SUPPORT else f"the {source.role}"
    if not (row and theirs):
        raise TaskError(f"{subject} lacks its images, which this model needs: use the whole classifier file")
    if not (own and (own.matches(theirs) or (own.is_like(theirs) and theirs.has(own.outputs)))):
        raise TaskError(
            f"{subject} lacks its images, and its features are of the embedder {theirs.name}, while this model reads"
            f" the task with {f'the embedder {own.name}' if own else 'no embedder'}: use one model that made all the"
            " features, or start again from the images"
        )
    if not row.fits(own.outputs):
        raise TaskError(f"{subject} lacks its images, and its features are damaged: copy its file again")
    return row


def _agree(saved: FeatureRow | None, fresh: np.ndarray | TaskError) -> bool:
    if saved is None or isinstance(fresh, TaskError):
        return True
    return bool(np.linalg.norm(saved.values() - fresh) <= ROUNDING * np.linalg.norm(fresh))
