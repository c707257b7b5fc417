"""Finding the sets of a data folder: a folder of class folders, or a folder of such folders."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handful.core.errors import TaskError
from handful.inputs import Source
from handful.inputs.folders import list_folder, path_text
from handful_training.data.episodes import Rows
from handful_training.messages import listing, warn

FINGERPRINT_DIGITS = 12
PART_FOLDERS = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}


@dataclass(frozen=True)
class ImageSet:
    name: str
    classes: dict[str, list[Source]]
    split: dict[str, list[str]] = field(default_factory=dict)
    """The classes of each part, where folders such as `train` and `test` divide them."""

    @property
    def images(self) -> list[Source]:
        return [image for images in self.classes.values() for image in images]

    @property
    def class_rows(self) -> list[Rows]:
        """Each class's positions in `images`."""
        ends = np.cumsum([len(images) for images in self.classes.values()])
        return np.split(np.arange(ends[-1]), ends[:-1])

    def only(self, names: Collection[str]) -> "ImageSet":
        return ImageSet(self.name, {name: images for name, images in self.classes.items() if name in names})

    def fingerprints(self) -> dict[str, str]:
        """For each class, a hash of its name and first image, by which it is known again in another folder."""
        return {
            name: hashlib.sha256(name.encode() + images[0].digest()).hexdigest()[:FINGERPRINT_DIGITS]
            for name, images in self.classes.items()
        }


class _Found(NamedTuple):
    image: Source
    folders: list[str]
    """The folders above the image that have not yet been read as a set or as a part of a split."""
    part: str | None = None


def find_sets(folder: Path, max_images: int | None = None, only: Collection[str] = ()) -> list[ImageSet]:
    """The folders at the top are classes if most of them hold images directly, and sets otherwise."""
    top = list_folder(folder, "image")
    # Named by their whole paths, so that a message says which of many folders an image is in.
    found = [
        _Found(Source(path_text(str(image.content)), image.content), image.name.split("/")[:-1]) for image in top.images
    ]
    if not any(each.folders for each in found):
        raise TaskError(f"{folder} has no folders of images: lay it out as <class>/<image> or <set>/<class>/<image>")
    at_top = {name for name in top.all_folders if "/" not in name}
    if empty := at_top - {each.folders[0] for each in found if each.folders}:
        warn(f"left out folders without images: {listing(sorted(empty))}")
    groups = _by_folder(found)
    direct = sum(any(not each.folders for each in group) for group in groups.values())
    if 2 * direct > len(groups):
        sets = {path_text(folder.resolve().name): groups}
    else:
        sets = {name: _by_folder(group) for name, group in groups.items()}
    if missing := [name for name in only if name not in sets]:
        raise TaskError(f"{folder} has no set called {listing(missing)}: it holds {listing(list(sets))}")
    return [_image_set(name, classes, max_images) for name, classes in sets.items() if name in only or not only]


def usable(sets: Iterable[ImageSet], min_classes: int, min_images: int) -> list[ImageSet]:
    """Leave out, with a warning, the classes and then the sets that are too small."""
    kept = []
    for image_set in sets:
        small = [name for name, images in image_set.classes.items() if len(images) < min_images]
        if small:
            warn(f"{image_set.name}: left out classes with fewer than {min_images} images: {listing(small)}")
        large = image_set.only(image_set.classes.keys() - small)
        if len(large.classes) >= min_classes:
            kept.append(large)
        else:
            warn(f"left out {image_set.name}: a task needs {min_classes} classes, and it gives {len(large.classes)}")
    return kept


def _by_folder(found: list[_Found]) -> dict[str, list[_Found]]:
    """Group by the next folder, looking through a level of only `train`, `val` and `test`."""
    if loose := [each.image.name for each in found if not each.folders]:
        warn(f"left out images that are in no class folder: {listing(loose, 2)}")
    found = [each for each in found if each.folders]
    if (
        found
        and all(each.folders[0].lower() in PART_FOLDERS for each in found)
        and any(each.folders[1:] for each in found)
    ):
        return _by_folder([_Found(image, folders[1:], PART_FOLDERS[folders[0].lower()]) for image, folders, _ in found])
    groups = defaultdict(list)
    for image, folders, part in found:
        groups[folders[0]].append(_Found(image, folders[1:], part))
    return dict(sorted(groups.items()))


def _image_set(name: str, classes: dict[str, list[_Found]], max_images: int | None) -> ImageSet:
    images = {label: [each.image for each in found[:max_images]] for label, found in classes.items()}
    parts = {label: {each.part for each in found} for label, found in classes.items()}
    # Parts that share a class divide images, as for an ordinary classifier. They are not a split by class.
    if any(len(each) > 1 or None in each for each in parts.values()):
        return ImageSet(name, images)
    split = {part: [label for label in parts if part in parts[label]] for part in ("train", "validation", "test")}
    return ImageSet(name, images, split)
