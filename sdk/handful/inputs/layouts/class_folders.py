"""A folder for each class, as in `cat/1.jpg`, perhaps inside splits: `train/cat/1.jpg`, `val/cat/2.jpg`."""

from handful.core.wording import counted, some
from handful.inputs.folder_names import is_container, means_no_label, split_kind
from handful.inputs.folders import Listing
from handful.inputs.layouts import annotated, splits
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.tree import Folder, tree_of
from handful.inputs.source import Source


def read(listing: Listing) -> DataSet:
    classes = classes_of(listing)
    entries = [Entry(image.name, image, label, listing.name) for label, images in classes.items() for image in images]
    empty = {label: listing.describe_left_out(label) for label, images in classes.items() if not images}
    return DataSet(listing.name, entries, empty)


def classes_of(listing: Listing) -> dict[str, list[Source]]:
    """Sorted. The listing's other images are counted in a warning."""
    annotated.refuse(listing)
    top = tree_of(listing)
    classes: dict[str, list[Source]] = {}
    for holder in splits.find(top, listing) or [_holder(top, listing)]:
        for name, folder in holder.children.items():
            if not means_no_label(name, holder.children):
                classes.setdefault(name, []).extend(folder.images)
    placed = {image for images in classes.values() for image in images}
    if classes and (outside := [image.name for image in listing.images if image not in placed]):
        count = counted(len(outside), "image")
        listing.warn(f"left out {count} in {listing.name} with no class folder: {some(outside, 3)}")
    return dict(sorted(classes.items()))


def _holder(top: Folder, listing: Listing) -> Folder:
    """The classes may lie further down, as in `Data/Images/Normal`, or in `labelled/cat` beside `unlabelled`."""
    folder = top
    while len(inner := [name for name in folder.filled if not means_no_label(name)]) == 1:
        if not is_container(*inner) or (folder := folder.children[inner[0]]).has_own_images:
            folder = top
            break
    filled = folder.filled
    inside = [
        child for each in filled.values() for name, child in each.filled.items() if split_kind(name) == "held out"
    ]
    splits.warn_of_held_out(inside, listing)
    for label, child in filled.items():
        child = splits.unwrapped(label, child)
        if len(child.filled) > 1 and (
            len(filled) == 1 or (split_kind(label) == "training" and not child.has_own_images)
        ):
            listing.warn(
                f"{label!r} in {listing.name} is read as one class. If it is a split or a whole data set, and"
                f" {some(child.filled, 3)} are the classes, pass that folder"
            )
    return folder
