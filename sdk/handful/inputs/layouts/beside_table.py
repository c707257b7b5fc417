"""Images beside the tables that label them, as Hugging Face, Kaggle, Roboflow and FiftyOne save a data set."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from handful.errors import TaskError
from handful.inputs.class_names import class_key
from handful.inputs.folder_names import is_held_out, telling_folders
from handful.inputs.folders import Listing
from handful.inputs.layouts.annotated import COCO_FILE
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.matching import FileIndex, with_images
from handful.inputs.layouts.tables import READERS, Budget, read_records
from handful.inputs.source import Source
from handful.inputs.table import NoHeaderError
from handful.wording import counted, some

# Kaggle's sample answers have the columns of a table of labels.
NO_LABELS = re.compile("submission", re.IGNORECASE)


def read(listing: Listing) -> DataSet | None:
    if not (tables := _tables(listing)):
        return None
    index = FileIndex([*listing.images, *listing.other_files], listing.wrapper)
    budget = Budget(is_packed=not isinstance(tables[0].content, Path))
    homes = {image.name.rpartition("/")[0] for image in listing.images}
    entries: list[Entry] = []
    faults: list[TaskError] = []
    used = []
    for table in tables:
        folder = posixpath.dirname(table.name)
        # Folders that may be classes need no table, so any other CSV may lie among them.
        is_needed = not any(telling_folders(f"{home}/".removeprefix(f"{folder}/")) for home in homes if home)
        try:
            shown = replace(table, name=posixpath.normpath(f"{listing.name}/{listing.wrapper}/{table.name}"))
            found = with_images(read_records(shown, budget, only_named=not is_needed), index, table.name)
        except TaskError as error:
            if is_needed or (PurePosixPath(table.name).stem == "metadata" and not isinstance(error, NoHeaderError)):
                faults.append(error)
            elif not isinstance(error, NoHeaderError):
                listing.warn(f"left out a table: {error}")
            continue
        if any(entry.label is not None for entry in found) and (is_needed or any(entry.image for entry in found)):
            known = {(entry.image, entry.label) for entry in entries if entry.image}  # all.csv may repeat train.csv.
            entries += [entry for entry in found if (entry.image, entry.label) not in known]
            used.append(table.name.removeprefix("../"))
    if faults := [fault for fault in faults if not entries or not isinstance(fault, NoHeaderError)]:
        raise min(faults, key=lambda fault: isinstance(fault, NoHeaderError))
    if not entries or _folders_are_classes(entries, listing, used):
        return None
    named = {entry.image for entry in entries}
    notes = []
    if unnamed := [image.name for image in listing.images if image not in named]:
        count = counted(len(unnamed), "image")
        notes.append(f"left out {count} in {listing.name} with no row in {some(used, 3)}: {some(unnamed, 3)}")
    return DataSet(listing.name, entries, notes)


def _tables(listing: Listing) -> list[Source]:
    """Training splits first. A file that is named after an image is about that image alone."""
    files = [file for file in listing.other_files if PurePosixPath(file.name).suffix.lower() in READERS]
    if not files:
        return []
    paths = [PurePosixPath(image.name) for image in listing.images]
    of_images = {path.stem for path in paths} | {path.name for path in paths}
    tables = [
        file
        for file in files
        if (stem := PurePosixPath(file.name).stem) not in of_images
        if not NO_LABELS.search(stem) and not COCO_FILE.search(file.name)
    ]
    return sorted(tables, key=lambda table: is_held_out(table.name))


def _folders_are_classes(entries: list[Entry], listing: Listing, tables: list[str]) -> bool:
    """A table may only repeat, number or lag behind the class folders that it lies in."""
    rows = [(telling_folders(entry.image.name), entry) for entry in entries if entry.image and entry.label is not None]
    if not any(folders for folders, _ in rows):
        return False
    differing = [entry for folders, entry in rows if _plain(entry.label) not in map(_plain, folders)]
    is_official = any(PurePosixPath(table).stem == "metadata" for table in tables)  # Hugging Face prefers it too.
    if not differing:
        return all(folders for folders, _ in rows) and not any(entry.cells for entry in entries)
    if len({telling_folders(image.name) for image in listing.images}) == 1:
        return False
    pairs = {(folders, entry.label) for folders, entry in rows}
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
