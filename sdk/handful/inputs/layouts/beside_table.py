"""Images beside the tables that label them, as Hugging Face, Kaggle, Roboflow and FiftyOne save a data set."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from handful.core.errors import TaskError
from handful.core.wording import counted, some
from handful.inputs.class_names import class_key
from handful.inputs.folder_names import is_container, is_held_out, split_kind, telling_folders
from handful.inputs.folders import Listing
from handful.inputs.layouts import annotated
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.matching import FileIndex, with_images
from handful.inputs.layouts.tables import READERS, Budget, read_records
from handful.inputs.source import Source
from handful.inputs.table import NoHeaderError

# Kaggle's sample answers have the columns of a table of labels.
NO_LABELS = re.compile("submission", re.IGNORECASE)
USUAL_NAMES = ("metadata", "labels")


def read(listing: Listing) -> DataSet | None:
    by_table = _read_tables(listing)
    entries = [entry for found in by_table.values() for entry in found]
    if by_table and not entries:
        raise TaskError(f"{some(by_table, 3)} in {listing.name} has no rows: add one for each image")
    if not entries or _folders_are_classes(entries, listing, list(by_table)):
        return None
    named = {entry.image for entry in entries}
    notes = []
    if unnamed := [image.name for image in listing.images if image not in named]:
        count = counted(len(unnamed), "image")
        notes.append(f"left out {count} in {listing.name} with no row in {some(by_table, 3)}: {some(unnamed, 3)}")
    labelling = [table for table, found in by_table.items() if any(entry.label is not None for entry in found)]
    if held_out := list(filter(is_held_out, labelling)):
        notes.append(
            f"the images in {some(held_out, 3)} of {listing.name} are examples too: pass the training table alone to"
            " keep them held out"
        )
    return DataSet(listing.name, entries, notes)


def _read_tables(listing: Listing) -> dict[str, list[Entry]]:
    """Where folders may be the classes, any other table may lie among them, and only one that fits is taken."""
    if not (tables := find_tables(listing)):
        return {}
    index = FileIndex(listing.images, listing.other_files, listing.wrapper)
    budget = Budget(is_packed=not isinstance(tables[0].content, Path))
    is_needed = _names_no_class(listing)
    by_table: dict[str, list[Entry]] = {}
    faults: list[TaskError] = []
    known: set[tuple[Source | None, object]] = set()
    for table in tables:
        shown = replace(table, name=posixpath.normpath(f"{listing.name}/{listing.wrapper}/{table.name}"))
        try:
            found = with_images(read_records(shown, budget, only_named=not is_needed), index, table.name)
        except NoHeaderError as error:
            faults += [error] * is_needed
        except TaskError as error:
            if is_needed or _is_metadata(table.name):
                annotated.refuse(listing)
                raise
            listing.warn(f"left out a table: {error}")
        else:
            if is_needed or any(entry.image and entry.label is not None for entry in found):
                # all.csv may repeat the rows of train.csv.
                by_table[table.name.removeprefix("../")] = [e for e in found if (e.image, e.label) not in known]
                known.update((entry.image, entry.label) for entry in found if entry.image)
    if faults and not by_table:
        annotated.refuse(listing)
        raise faults[0]
    return by_table


def _names_no_class(listing: Listing) -> bool:
    """All images are loose, in splits, or in one folder such as `images`."""
    homes = {posixpath.basename(posixpath.dirname(image.name)) for image in listing.images}
    holders = {home for home in homes if home and not split_kind(home)}
    is_one_place = len({telling_folders(image.name) for image in listing.images}) <= 1
    return is_one_place and len(holders) <= 1 and all(map(is_container, holders))


def _is_metadata(table: str) -> bool:
    """Hugging Face's name for a table, which it prefers to the folders' names."""
    return PurePosixPath(table).stem == "metadata"


def find_tables(listing: Listing) -> list[Source]:
    """Training splits first. A file that is named after an image is about that image alone."""
    files = [file for file in listing.other_files if PurePosixPath(file.name).suffix.lower() in READERS]
    if not files:
        return []
    paths = [PurePosixPath(image.name) for image in listing.images]
    of_images = {name for path in paths for name in (path.stem, path.name) if name not in USUAL_NAMES}
    tables = [
        file
        for file in files
        if (stem := PurePosixPath(file.name).stem) not in of_images
        if not NO_LABELS.search(stem) and not annotated.COCO_FILE.search(file.name)
    ]
    return sorted(tables, key=lambda table: is_held_out(table.name))


def _folders_are_classes(entries: list[Entry], listing: Listing, tables: list[str]) -> bool:
    """A table may only repeat, number or lag behind the class folders that it lies in."""
    folders = {image: "".join(telling_folders(image.name)[:1]) for image in listing.images}
    rows = [(folders[entry.image], entry) for entry in entries if entry.image in folders and entry.label is not None]
    differing = [entry for folder, entry in rows if _plain(entry.label) != _plain(folder)]
    if not any(folder for folder, _ in rows) or (differing and len(set(folders.values())) == 1):
        return False
    if not differing:
        return True
    is_official = any(map(_is_metadata, tables))
    pairs = {(folder, entry.label) for folder, entry in rows}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    if is_one_to_one and all(str(label).isdecimal() for _, label in pairs) and not is_official:
        return True
    wins = is_official or (len(differing) == len(rows) and 2 * len(entries) >= len(listing.images))
    first = differing[0]
    listing.warn(
        f"the labels of {listing.name} are taken from {some(tables, 3) if wins else 'its folders'}. The table and the"
        f" folders differ on {counted(len(differing), 'image')}, such as {first.name} ({first.label!r} in"
        f" {first.where}): {'move the table out' if wins else 'pass the table itself'} to take the others"
    )
    return not wins


def _plain(label: object) -> str:
    return class_key(str(label)).casefold().replace("_", " ")
