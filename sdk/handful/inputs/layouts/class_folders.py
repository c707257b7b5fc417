"""A folder for each class: `cat/1.jpg`, `dog/indoors/2.jpg`."""

from collections.abc import Iterator

from handful.core.wording import some
from handful.inputs.folder_names import is_container, split_kind
from handful.inputs.folders import Listing
from handful.inputs.layouts.data_set import DataSet
from handful.inputs.layouts.tree import Folder, classes_in, tree_of


def read(listing: Listing) -> DataSet:
    top = _holder(tree_of(listing))
    return DataSet.of_classes(listing, classes_in([top]), list(_doubts(top, listing.name)))


def _holder(top: Folder) -> Folder:
    """The classes may lie further down, as in `Data/Images/Normal` and `Data/Images/Anomaly`."""
    folder = top
    while len(folder.filled) == 1:
        ((name, folder),) = folder.filled.items()
        if not is_container(name) or folder.loose:
            return top
    return folder


def _doubts(top: Folder, name: str) -> Iterator[str]:
    inner = [(label, child) for folder in top.filled.values() for label, child in folder.filled.items()]
    if held_out := [child.path for label, child in inner if split_kind(label) == "held out"]:
        yield (
            f"the classes of {name} are {some(top.filled, 3)}, so the images in {some(held_out, 3)} are examples too:"
            " move them out to keep them held out from training"
        )
    for label, folder in top.filled.items():
        advice = f"{some(folder.filled, 3)} are the classes, pass that folder"
        if len(folder.filled) > 1 and split_kind(label) == "training" and not folder.loose:
            yield f"{label!r} in {name} is read as a class. If it is a split, and {advice}"
        elif len(folder.filled) > 1 and len(top.filled) == 1:
            yield f"{label!r} is read as the only class of {name}. If {advice}"
