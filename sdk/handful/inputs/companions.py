"""Masks and thumbnails that tools save with an image. They are told by the image that they belong to."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from handful.core.errors import ImageError
from handful.inputs.folder_names import is_container
from handful.inputs.source import Source

MASK, THUMBNAIL = "a mask", "a thumbnail"
WORDS = {
    MASK: r"masks?|seg|segmentations?(class|object)?|gt|ground[_ -]?truth|labels?|annotations?|trimaps?",
    THUMBNAIL: r"thumbs?|thumbnails?|tn",
}
ANY_WORD = re.compile("|".join(WORDS.values()))
# An inspection set may name and nest these masks in any way.
GROUND_TRUTH = re.compile(r"(^|/)ground_truth/[^/]+/|/gt/[^/]+$")
SAMPLES = 3
MAX_SAMPLE_PIXELS = 30_000_000
# A mask is flat: a few values cover nearly all of it, even as a JPEG.
FLAT_VALUES, FLAT_SHARE = 16, 0.9


def find_companions(images: Sequence[Source]) -> dict[Source, str]:
    """What each is. `anna_mask.jpg` beside `anna.jpg` may be a photo too, so a few of each folder are looked at."""
    stems = {image: re.sub(r"\.[^./]*$", "", image.name.lower()) for image in images}
    if not (suspects := [image for image, stem in stems.items() if ANY_WORD.search(stem)]):
        return {}
    others = {_place(stem) for stem in stems.values()}
    groups: dict[tuple[str, str], list[Source]] = {}
    for image in suspects:
        for kind, words in WORDS.items():
            is_truth = kind == MASK and GROUND_TRUTH.search(stems[image])
            if is_truth or not others.isdisjoint(map(_place, _originals(stems[image], words))):
                groups.setdefault((image.name.rpartition("/")[0], kind), []).append(image)
                break
    return {
        image: kind
        for (_, kind), group in groups.items()
        if kind == THUMBNAIL or not all(map(_is_photo, group[:SAMPLES]))
        for image in group
    }


def _originals(stem: str, words: str) -> Iterator[str]:
    """`a/1` for `a/1_mask`, `a/1.jpg.mask`, `a/mask_1`, `a/masks/1` and `masks/a/1_mask`."""
    *folders, name = stem.split("/")
    bare = re.sub(rf"(\.(jpe?g|png|tiff?))?[_. -]({words})([_-]?\d+)?$|^({words})[_-]", "", name)
    kept = [folder for folder in folders if not re.fullmatch(rf"((train|val|test)_)?({words})", folder)]
    if bare != name:
        yield "/".join([*folders, bare])
    if kept != folders:
        yield "/".join([*kept, bare])


def _place(stem: str) -> tuple[str, ...]:
    """Without folders such as `images` and `test`, which a mask's path has `masks` or `ground_truth` for."""
    *folders, name = stem.split("/")
    return *(folder for folder in folders if not is_container(folder)), name


def _is_photo(file: Source) -> bool:
    formats = ["JPEG", "PNG", "WEBP", "BMP"]
    with suppress(ImageError), file.blamed(), file.open() as stream, Image.open(stream, formats=formats) as image:
        if image.width * image.height > MAX_SAMPLE_PIXELS:
            return image.format == "JPEG"
        counts = np.sort(image.convert("L").histogram())
        return bool(counts[-FLAT_VALUES:].sum() < FLAT_SHARE * counts.sum())
    return file.name.lower().endswith((".jpg", ".jpeg", ".heic"))
