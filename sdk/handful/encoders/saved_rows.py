"""Which of the features that came with some sources an encoder may use."""

from handful.core.errors import TaskError
from handful.features.rows import EmbedderRecord, FeatureRow
from handful.inputs import Source
from handful.inputs.source import SUPPORT


def saved_row(source: Source, own: EmbedderRecord | None) -> FeatureRow | None:
    """None where the image has to be embedded. `own` names the outputs that are wanted."""
    row = source.features
    theirs = row.embedder if row else None
    if source.content is not None:
        # Its features are only a cache. Those that name no outputs were made without a check of the trunk.
        is_current = own and theirs and theirs.outputs and theirs.fingerprint == own.fingerprint
        return row if row and own and is_current and row.fits(own.outputs) else None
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
