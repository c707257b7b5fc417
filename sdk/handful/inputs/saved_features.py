"""A features file, given by its path, in place of the images that it was made from."""

import os
from collections.abc import Iterable
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.wording import counted, some
from handful.features.file import is_features_file, open_rows
from handful.images.formats import IMAGE_SUFFIXES
from handful.inputs.folders import Listing
from handful.inputs.layouts import read_listing, support_pairs
from handful.inputs.paths import path_text
from handful.inputs.source import Source
from handful.inputs.support import Pair


def holds_features(path: Path) -> bool:
    """A photo is not opened to find out, since a list may have a million of them."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a long name.
        return False
    return suffix == ".features" or is_features_file(path)


def list_features(path: Path, role: str) -> Listing:
    """Its images keep the names and the order that they were saved with."""
    listing = Listing(path_text(str(path)))
    try:
        index, rows = open_rows(path.open("rb"), listing.name)
    except OSError as error:
        raise TaskError(f"the features {listing.name} cannot be read: {str(error.strerror).lower()}") from error
    listing.images = [Source(name, None, role, row) for name, row in zip(index.names, rows, strict=True)]
    if index.errors:
        count = counted(len(index.errors), "image")
        listing.warn(f"{listing.name} lacks {count} that could not be read when it was made: {some(index.errors)}")
    return listing


def embedded_pairs(listing: Listing, settings: Settings) -> Iterable[Pair]:
    """The names in a features file tell the class folders that it was made from."""
    if not any("/" in image.name for image in listing.images):
        raise TaskError(
            f"the support {listing.name} holds features without classes: embed a folder of class folders, or in Python"
            " give labels="
        )
    return support_pairs(read_listing(listing), settings)
