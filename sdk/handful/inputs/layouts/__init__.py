"""Data sets as people have them: which layout one has, and its images with their labels."""

from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs.archives import is_packed, open_zip
from handful.inputs.folder_names import is_container
from handful.inputs.folders import Listing, list_folder, list_zip
from handful.inputs.layouts import beside_table, class_folders, exported_folders, lone_table
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.examples import support_pairs
from handful.inputs.paths import existing, is_folder
from handful.inputs.source import SUPPORT, Source

__all__ = ["DataSet", "Entry", "find_classes", "list_classes", "read_entries", "read_listing", "support_pairs"]


def read_entries(path: Path, settings: Settings, *, without: Path | None = None) -> DataSet:
    """A folder, a ZIP or a table. `without` is the real path of a folder that is not entered."""
    if is_folder(existing(path)):
        return read_listing(list_folder(path, SUPPORT, without=without))
    if is_packed(path):
        return read_listing(list_zip(open_zip(path, str(path), settings), str(path), SUPPORT))
    return lone_table.read(path, settings)


def read_listing(listing: Listing) -> DataSet:
    """Each layout gives None for a listing of another kind."""
    return exported_folders.read(listing) or beside_table.read(listing) or class_folders.read(listing)


def find_classes(listing: Listing) -> dict[str, list[Source]]:
    """The images of each class, by the names of files and folders alone. Sorted, and a class may be empty."""
    classes = class_folders.classes_of(listing)
    if len(classes) == 1 and is_container(*classes) and (tables := beside_table.find_tables(listing)):
        raise TaskError(
            f"{listing.name} has its labels in {tables[0].name}, and only class folders are read here: put each"
            " class's images in its own folder, or pass the folder to handful predict"
        )
    return classes


def list_classes(folder: Path, role: str = "image") -> dict[str, list[Source]]:
    return find_classes(list_folder(folder, role))
