"""Carrying a label to another version of its picture. It is a step, so a person can see it and undo it."""

import logging
import posixpath
from collections.abc import Sequence

from handful.core.wording import some
from handful.project.catalog import Image, Images
from handful.project.decisions import Decisions
from handful.project.journal import StepJournal
from handful.project.thumbnails import Thumbnails

logger = logging.getLogger(__name__)

AUTHOR = "files"

Edit = tuple[Image, Image]
"""The version that has the label, and another."""


def find_edits(images: Images, changed: Sequence[Image], decisions: Decisions, thumbnails: Thumbnails) -> list[Edit]:
    """Files that look like a labelled picture that has gone from their name, and earlier versions that are back."""
    labelled = [images.by_id[number] for number in decisions.labels if number in images.by_id]
    versions = {decisions.originals[image.id]: image for image in labelled if image.id in decisions.originals}
    gone: dict[str, list[Image]] = {}
    moved: dict[str, list[Image]] = {}
    for image in reversed(labelled):
        if not image.present:
            gone.setdefault(_stem(image), []).append(image)
        if image.name not in images.present:
            moved.setdefault(posixpath.basename(_stem(image)), []).append(image)
    is_changed = {image.id for image in changed}.__contains__

    def origin_of(image: Image) -> Image | None:
        if is_changed(image.id) and decisions.originals.get(image.id) in versions:
            return versions[decisions.originals[image.id]]
        # Many folders may have a file of one name, and comparing each with each would take hours.
        elsewhere = moved.get(posixpath.basename(_stem(image)), [])
        candidates = gone.get(_stem(image), elsewhere if len(elsewhere) == 1 else [])
        namesakes = (old for old in candidates if is_changed(old.id) or is_changed(image.id))
        return next((old for old in namesakes if thumbnails.shows(images.source(image), old.digest)), None)

    unlabelled = (image for image in images.by_id.values() if image.present and image.id not in decisions.labels)
    return [(origin, image) for image in unlabelled if (origin := origin_of(image))] if gone or versions else []


def carry_labels(edits: Sequence[Edit], journal: StepJournal) -> list[Edit]:
    """Call it in the journal's turn. Returns the edits that no other step has overtaken."""
    labels = journal.decisions.labels
    if edits := [(origin, image) for origin, image in edits if origin.id in labels and image.id not in labels]:
        origins, images = zip(*edits, strict=True)
        gone = [origin.id for origin in origins if not origin.present]
        journal.write(AUTHOR, "carry", origins=[o.id for o in origins], images=[i.id for i in images], gone=gone)
        names = [image.name for image in images]
        logger.warning(
            "these files have changed but show the same pictures, so they keep their labels: %s", some(names)
        )
    return list(edits)


def _stem(image: Image) -> str:
    """An edit may be saved in another format."""
    return posixpath.splitext(image.path)[0].casefold()
