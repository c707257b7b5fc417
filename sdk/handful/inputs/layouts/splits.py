"""Class folders inside splits, as in `train/cat` and `val/cat`, or in an inspection set's `test/crack`."""

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.folder_names import find_splits, is_container, is_held_out, means_no_label, split_kind
from handful.inputs.folders import Listing
from handful.inputs.layouts.tree import Folder

# The only class in the training split of an inspection set, such as MVTec's.
GOOD_NAMES = (["good"], ["ok"], ["normal"])


def find(folder: Folder, listing: Listing) -> list[Folder]:
    """The splits that hold the class folders, here or under folders that only wrap them."""
    if len(folder.filled) > 1 and all(map(_is_inspection_set, folder.filled.values())):
        raise TaskError(f"{listing.name} holds an inspection set for each of {some(folder.filled, 3)}: pass one")
    contents = {name: unwrapped(name, child) for name, child in folder.filled.items() if not means_no_label(name)}
    if not (names := find_splits({name: child.filled for name, child in contents.items()})):
        return find(next(iter(contents.values())), listing) if len(contents) == 1 else []
    # Images to be labelled are often kept in one folder of their own, as in test/unknown.
    known = {label for name in names if not is_held_out(name) for label in contents[name].filled}
    splits = {
        name: split
        for name in names
        if (labels := (split := contents[name]).filled.keys())
        if len(labels) > 1 or len(known) < 2 or labels & known
    }
    if not splits:
        raise TaskError(
            f"{listing.name} has the splits {some(names)}, and no class folders in them: put each class's images in"
            " its own folder, as in train/cat, or add a CSV of image,label"
        )
    warn_of_held_out([split for name, split in splits.items() if is_held_out(name)], listing)
    return list(splits.values())


def unwrapped(name: str, folder: Folder) -> Folder:
    """Unpacking train.zip often gives train/train, and some sets have train/images/cat."""
    if len(folder.filled) == 1:
        ((key, child),) = folder.filled.items()
        if key == name or (is_container(name) and is_container(key) and not split_kind(key)):
            return child
    return folder


def _is_inspection_set(folder: Folder) -> bool:
    training = (split for name, split in folder.filled.items() if split_kind(name) == "training")
    return [kind.lower() for split in training for kind in split.filled] in GOOD_NAMES


def warn_of_held_out(folders: list[Folder], listing: Listing) -> None:
    if paths := [folder.path for folder in folders]:
        listing.warn(
            f"in {listing.name}, the images in {some(paths, 3)} are examples too: to keep them held out, pass the"
            " training images alone"
        )
