"""Which layout a data set has."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs.archives import is_packed, open_zip
from handful.inputs.folder_names import is_container
from handful.inputs.folders import Listing, list_folder, list_zip
from handful.inputs.layouts import (
    annotated,
    beside_table,
    class_folders,
    exported_folders,
    inspection,
    lone_table,
    splits,
)
from handful.inputs.layouts.data_set import DataSet
from handful.inputs.paths import exists, hint_for_missing, is_folder
from handful.inputs.source import SUPPORT, Source

Layout: TypeAlias = Callable[[Listing], DataSet | None]
"""Gives None for a listing of another layout."""

# The first that fits is taken. What fits none is a folder of class folders.
BY_NAMES: tuple[Layout, ...] = (annotated.refuse, inspection.read, splits.read)
LAYOUTS: tuple[Layout, ...] = (
    exported_folders.read,
    beside_table.read,
    *BY_NAMES,
)


def read_entries(path: Path, settings: Settings, *, without: Path | None = None) -> DataSet:
    """A folder, a ZIP or a table. `without` is the real path of a folder that is not entered."""
    if not exists(path):
        raise TaskError(f"{path} does not exist: {hint_for_missing(path)}")
    if is_folder(path):
        return read_listing(list_folder(path, SUPPORT, without=without))
    if is_packed(path):
        return read_listing(list_zip(open_zip(path, str(path), settings), str(path), SUPPORT))
    return lone_table.read(path, settings)


def read_listing(listing: Listing, layouts: Iterable[Layout] = LAYOUTS) -> DataSet:
    data_set = next(filter(None, (read(listing) for read in layouts)), None) or class_folders.read(listing)
    for note in data_set.notes:
        listing.warn(note)
    return data_set


def find_classes(listing: Listing) -> dict[str, list[Source]]:
    """The images of each class, by the names of files and folders alone. Sorted, and a class may be empty."""
    data_set = read_listing(listing, BY_NAMES)
    classes: dict[str, list[Source]] = {label: [] for label in data_set.empty_classes}
    for entry in data_set.entries:
        assert entry.image
        classes.setdefault(str(entry.label), []).append(entry.image)
    if len(classes) == 1 and is_container(*classes) and (tables := beside_table.find_tables(listing)):
        raise TaskError(
            f"{listing.name} has its labels in {tables[0].name}, and only class folders are read here: put each"
            " class's images in its own folder, or pass the folder to handful predict"
        )
    return dict(sorted(classes.items()))


def list_classes(folder: Path, role: str = "image") -> dict[str, list[Source]]:
    return find_classes(list_folder(folder, role))
