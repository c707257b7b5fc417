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
from handful.inputs.layouts.matching import FileIndex
from handful.inputs.layouts.tables import ENDINGS, TEXT_ENDINGS, Budget, read_rows
from handful.inputs.source import Source
from handful.inputs.table import UnknownTableError

# Kaggle's sample answers have the columns of a table of labels.
NO_LABELS = re.compile("submission|readme|licen[cs]e", re.IGNORECASE)
# A table of such a name holds labels, whatever their column is called.
OF_LABELS = re.compile("label|class|truth|^train", re.IGNORECASE)
# Hugging Face's name for a table, which it prefers to the folders' names.
METADATA = "metadata"
# More than this many are notes, which would take minutes to try.
MOST_TABLES = 500


def read(listing: Listing) -> DataSet | None:
    by_table = _read_tables(listing)
    entries = [entry for found in by_table.values() for entry in found]
    if by_table and not entries:
        raise TaskError(f"{some(by_table, 3)} in {listing.name} has no rows: add one for each image")
    if not entries or _folders_are_classes(entries, listing, list(by_table)):
        return None
    named = {entry.image for entry in entries}
    if unnamed := [image.name for image in listing.images if image not in named]:
        count = counted(len(unnamed), "image")
        listing.warn(f"left out {count} in {listing.name} with no row in {some(by_table, 3)}: {some(unnamed, 3)}")
    labelling = [table for table, found in by_table.items() if any(entry.label is not None for entry in found)]
    if held_out := list(filter(is_held_out, labelling)):
        listing.warn(
            f"the images in {some(held_out, 3)} of {listing.name} are examples too: pass the training table alone to"
            " keep them held out"
        )
    return DataSet(listing.name, entries)


def find_tables(listing: Listing) -> list[Source]:
    """Training splits first. A file that is named after an image is about that image alone."""
    of_images = _image_names(listing) - {METADATA, "labels"}
    tables = [
        file
        for file in listing.other_files
        if (path := PurePosixPath(file.name)).suffix.lower() in ENDINGS and path.stem not in of_images
        if not NO_LABELS.search(path.stem) and not annotated.COCO_FILE.search(file.name)
    ]
    return sorted(tables, key=lambda table: is_held_out(table.name))


def _read_tables(listing: Listing) -> dict[str, list[Entry]]:
    """Where folders may be the classes, any other table may lie among them, and only one that fits is taken."""
    if not listing.other_files or not (tables := find_tables(listing)):
        return {}
    if len(tables) > MOST_TABLES:
        listing.warn(f"{listing.name} has {len(tables):,} files that may be tables: the top {MOST_TABLES} are tried")
        tried = set(sorted(tables, key=lambda table: table.name.count("/"))[:MOST_TABLES])
        tables = [table for table in tables if table in tried]
    index = FileIndex(listing.images, listing.other_files, listing.wrapper)
    budget = Budget(is_packed=not isinstance(tables[0].content, Path))
    is_needed, names = _names_no_class(listing), _image_names(listing)
    by_table: dict[str, list[Entry]] = {}
    faults: list[TaskError] = []
    for table in tables:
        shown = replace(table, name=posixpath.normpath(f"{listing.name}/{listing.wrapper}/{table.name}"))
        path = PurePosixPath(table.name)
        is_about_images = path.suffix.lower() not in TEXT_ENDINGS or not names.isdisjoint(_words_in(table))
        try:
            rows = read_rows(shown, budget, only_named=not is_needed and not OF_LABELS.search(path.stem))
            found = index.matched(rows, table.name)
        except TaskError as error:
            is_unknown = isinstance(error, UnknownTableError) or path.suffix.lower() == ".txt"
            if not is_unknown and (is_needed or path.stem == METADATA):
                annotated.refuse(listing)
                raise
            faults += [error] * (is_about_images or not is_unknown)
        else:
            if is_needed or any(entry.image and entry.label is not None for entry in found):
                by_table[table.name.removeprefix("../")] = found
            elif any(entry.label is not None for entry in found):
                faults.append(TaskError(f"{found[0].where}: there is no file {found[0].name}, nor any other row's"))
    if faults and is_needed and not by_table:
        annotated.refuse(listing)
        raise faults[0]
    if faults and not (is_needed and any(map(is_held_out, (table.name for table in tables)))):
        listing.warn(f"left out {counted(len(faults), 'table')} that may hold labels: {faults[0]}")
    return by_table


def _image_names(listing: Listing) -> set[str]:
    files = (posixpath.basename(image.name) for image in listing.images)
    return {name for file in files for name in (file, posixpath.splitext(file)[0])}


def _words_in(table: Source) -> list[str]:
    """Those at its start that may be a file's name, which may have spaces in it."""
    text = table.start(1 << 14).decode(errors="replace")
    return [*re.findall(r"[\w.-]+", text), *re.findall(r'[^/\\,;"\t\n]+\.[A-Za-z]+', text[: 1 << 10])]


def _names_no_class(listing: Listing) -> bool:
    """All images are loose, in splits, or in one folder such as `images`."""
    homes = {posixpath.basename(posixpath.dirname(image.name)) for image in listing.images}
    holders = {home for home in homes if home and not split_kind(home)}
    is_one_place = len({telling_folders(image.name) for image in listing.images}) <= 1
    return is_one_place and len(holders) <= 1 and all(map(is_container, holders))


def _folders_are_classes(entries: list[Entry], listing: Listing, tables: list[str]) -> bool:
    """A table may only repeat, number or lag behind the class folders that it lies in."""
    folders = {image: "".join(telling_folders(image.name)[:1]) for image in listing.images}
    rows = [(folders[entry.image], entry) for entry in entries if entry.image in folders and entry.label is not None]
    differing = [entry for folder, entry in rows if folder and _plain(entry.label) != _plain(folder)]
    if not any(folder for folder, _ in rows) or (differing and len(set(folders.values())) == 1):
        return False
    pairs = {(folder, entry.label) for folder, entry in rows}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    if not differing or (is_one_to_one and all(str(label).isdecimal() for _, label in pairs)):
        return True
    is_official = any(PurePosixPath(table).stem == METADATA for table in tables)
    is_unrelated = len(differing) == sum(bool(folder) for folder, _ in rows)
    wins, first = is_official or (is_unrelated and 2 * len(entries) >= len(listing.images)), differing[0]
    listing.warn(
        f"the labels of {listing.name} are taken from {some(tables, 3) if wins else 'its folders'}. The table and the"
        f" folders differ on {counted(len(differing), 'image')}, such as {first.name} ({first.label!r} in"
        f" {first.where}): {'move the table out' if wins else 'pass the table itself'} to take the others"
    )
    return not wins


def _plain(label: object) -> str:
    return class_key(str(label)).casefold().replace("_", " ")
