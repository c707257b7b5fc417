"""A folder or ZIP of class folders, as a support."""

from handful.errors import TaskError
from handful.inputs.folders import Listing
from handful.inputs.support import Pair


def folder_pairs(listing: Listing) -> list[Pair]:
    classes = listing.classes()
    if not classes:
        raise TaskError(f"the support {listing.name} has no class folders: put each class's images in its own folder")
    for label, images in classes.items():
        if not images:
            raise TaskError(f"the class {label!r} in {listing.name} has no images: add some, or remove its folder")
    return [(image, label) for label, images in classes.items() for image in images]
