"""Class folders inside splits: `train/cat/1.jpg`, `val/cat/2.jpg`."""

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.folder_names import NO_LABEL_NAMES, find_splits, is_container, is_held_out
from handful.inputs.folders import Listing
from handful.inputs.layouts.data_set import DataSet
from handful.inputs.layouts.tree import Folder, classes_in, tree_of


def read(listing: Listing) -> DataSet | None:
    splits = _splits(tree_of(listing), listing.name)
    return of_splits(listing, splits) if splits else None


def of_splits(listing: Listing, splits: list[Folder]) -> DataSet:
    paths, notes = [split.path for split in splits], []
    if held_out := [path for path in paths if is_held_out(path.rpartition("/")[2])]:
        notes.append(
            f"the classes of {listing.name} are the folders inside {some(paths)}, so the images in {some(held_out)}"
            " are examples too: pass the train folder alone to keep them held out"
        )
    return DataSet.of_classes(listing, classes_in(splits), notes)


def _splits(folder: Folder, name: str) -> list[Folder]:
    """The splits that hold the class folders, here or under folders that only wrap them."""
    contents = {
        key: _unwrapped(key, child) for key, child in folder.filled.items() if key.lower() not in NO_LABEL_NAMES
    }
    if not (names := find_splits({key: child.filled for key, child in contents.items()})):
        return _splits(next(iter(contents.values())), name) if len(contents) == 1 else []
    splits = {key: contents[key] for key in names if contents[key].filled}
    if not splits:
        raise TaskError(
            f"{name} has the splits {some(names)}, and no class folders in them: put each class's images in its own"
            " folder, as in train/cat, or add a CSV of image,label"
        )
    # Images to be labelled are often kept in one folder of their own, as in test/images.
    known = {label for split in splits.values() if len(split.filled) > 1 for label in split.children}
    return [
        split
        for key, split in splits.items()
        if not known or known & split.filled.keys() or not (is_held_out(key) or all(map(is_container, split.filled)))
    ]


def _unwrapped(name: str, folder: Folder) -> Folder:
    """Unpacking train.zip often gives train/train, and some sets have train/images/cat."""
    if len(folder.filled) == 1:
        ((key, child),) = folder.filled.items()
        if key == name or (is_container(name) and is_container(key) and not child.loose):
            return child
    return folder
