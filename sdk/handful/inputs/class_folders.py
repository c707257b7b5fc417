"""A folder or ZIP of class folders, as a support."""

from dataclasses import dataclass, field
from pathlib import Path

from handful.errors import TaskError
from handful.inputs.folders import Listing, list_folder
from handful.inputs.source import Source
from handful.inputs.splits import find_splits, is_held_out, split_kind
from handful.inputs.support import Pair
from handful.wording import counted, some

UNKNOWN_FOLDER = "_unknown"
UNSURE_FOLDER = "_unsure"


@dataclass
class _Folder:
    path: str
    images: list[Source] = field(default_factory=list)
    """At any depth."""
    loose: list[Source] = field(default_factory=list)
    """Those directly in it."""
    children: dict[str, "_Folder"] = field(default_factory=dict)

    @property
    def filled(self) -> dict[str, "_Folder"]:
        return {name: child for name, child in self.children.items() if child.images}

    def trail(self, names: list[str]) -> list["_Folder"]:
        """This folder and those on the way down, which are made as needed."""
        folders = [self]
        for depth, name in enumerate(names, start=1):
            if name not in folders[-1].children:
                folders[-1].children[name] = _Folder("/".join(names[:depth]))
            folders.append(folders[-1].children[name])
        return folders


def list_classes(folder: Path, role: str = "image") -> dict[str, list[Source]]:
    """The images of each class folder. A class may be empty."""
    return find_classes(list_folder(folder, role))


def folder_pairs(listing: Listing) -> list[Pair]:
    classes = find_classes(listing)
    if not classes:
        raise TaskError(f"the support {listing.name} has no class folders: put each class's images in its own folder")
    for label, images in classes.items():
        if not images:
            but = f" but {unreadable}" if (unreadable := listing.describe_left_out(label)) else ""
            raise TaskError(f"the class {label!r} in {listing.name} has no images{but}: add some, or remove its folder")
    return [(image, label) for label, images in classes.items() for image in images]


def find_classes(listing: Listing) -> dict[str, list[Source]]:
    """The folders at the top, or those inside splits such as `train` and `val`. Sorted, and perhaps empty."""
    top = _tree(listing)
    for_review = _take_review_folders(top)
    splits = _splits(top, listing)
    classes: dict[str, list[Source]] = {}
    for holder in splits or [top]:
        for_review += _take_review_folders(holder)
        for name, folder in holder.children.items():
            classes.setdefault(name, []).extend(folder.images)
    listing.check_names(classes)

    if unreviewed := [image for folder in for_review for image in folder.images]:
        listing.warn(
            f"left out {counted(len(unreviewed), 'image')} in {some([folder.path for folder in for_review])} of"
            f" {listing.name}: move them into class folders to use them"
        )
    placed = set(unreviewed).union(*classes.values())
    if classes and (outside := [image.name for image in top.images if image not in placed]):
        listing.warn(f"left out {some(outside, 3)} in {listing.name}: not in a class folder")
    if splits:
        _warn_of_splits(splits, listing)
    else:
        _warn_of_splits_in_classes(top, listing)
        _warn_of_a_wrapper(top, listing)
    return dict(sorted(classes.items()))


def _tree(listing: Listing) -> _Folder:
    top = _Folder("")
    for path in sorted(listing.all_folders):
        top.trail(path.split("/"))
    for image in listing.images:
        for folder in (trail := top.trail(image.name.split("/")[:-1])):
            folder.images.append(image)
        trail[-1].loose.append(image)
    return top


def _take_review_folders(holder: _Folder) -> list[_Folder]:
    """Those that `--sort-into` makes beside the classes."""
    names = [name for name in holder.children if name.lower() in (UNKNOWN_FOLDER, UNSURE_FOLDER)]
    return [holder.children.pop(name) for name in names]


def _splits(folder: _Folder, listing: Listing) -> list[_Folder]:
    """The splits that hold the class folders, here or under folders that only wrap them."""
    contents = {name: _unwrapped(name, child) for name, child in folder.filled.items()}
    if not (names := find_splits({name: child.filled for name, child in contents.items()})):
        return _splits(next(iter(contents.values())), listing) if len(contents) == 1 else []
    splits = [contents[name] for name in names if contents[name].filled]
    if not splits:
        raise TaskError(
            f"the support {listing.name} has the splits {some(names)}, and no class folders in them: put each class's"
            " images in its own folder, as in train/cat, or pass a CSV of image,label"
        )
    # Images to be labelled are often kept in one folder of their own, as in test/images.
    known = {name for split in splits if len(split.filled) > 1 for name in split.children}
    return [split for split in splits if not known or known & split.filled.keys()]


def _unwrapped(name: str, folder: _Folder) -> _Folder:
    """Unpacking train.zip often gives train/train."""
    return folder.children[name] if list(folder.filled) == [name] else folder


def _warn_of_splits(splits: list[_Folder], listing: Listing) -> None:
    paths = [split.path for split in splits]
    if held_out := [path for path in paths if is_held_out(path.rpartition("/")[2])]:
        listing.warn(
            f"the classes of {listing.name} are the folders inside {some(paths)}, so the images in {some(held_out)}"
            " are examples too: pass the train folder alone to keep them held out"
        )


def _warn_of_splits_in_classes(top: _Folder, listing: Listing) -> None:
    inner = [(name, child) for folder in top.filled.values() for name, child in folder.filled.items()]
    if held_out := [child.path for name, child in inner if split_kind(name) == "held out"]:
        listing.warn(
            f"the classes of {listing.name} are {some(top.filled, 3)}, so the images in {some(held_out, 3)} are"
            " examples too: move them out to keep them held out from training"
        )
    for name, folder in top.filled.items():
        if split_kind(name) == "training" and len(folder.filled) > 1 and not folder.loose:
            listing.warn(
                f"{name!r} in {listing.name} is read as a class. If it is a split, and {some(folder.filled, 3)} are"
                " the classes, pass that folder"
            )


def _warn_of_a_wrapper(top: _Folder, listing: Listing) -> None:
    if len(top.filled) == 1:
        ((name, folder),) = top.filled.items()
        if len(folder.filled) > 1 and split_kind(name) != "training":
            listing.warn(
                f"{name!r} is read as the only class of {listing.name}. If {some(folder.filled, 3)} are the classes,"
                " pass that folder"
            )
