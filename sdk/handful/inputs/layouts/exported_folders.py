"""Class folders that a project exported. Their table says where each copy was put, so a moved one is a correction."""

from collections import defaultdict

from handful.core.wording import printable
from handful.inputs.folder_names import NO_LABEL_NAMES, UNKNOWN_FOLDER
from handful.inputs.folders import Listing
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.row_check import RowCheck, picture_of
from handful.inputs.source import Source
from handful.inputs.table import read_table

MANIFEST_FILE = "handful-labels.csv"

Cells = dict[str, str]


def read(listing: Listing) -> DataSet | None:
    if not (manifest := next((file for file in listing.other_files if _name(file) == MANIFEST_FILE), None)):
        return None
    rows = [row.cells for row in read_table(manifest, ["copy", "name", "label", "source"], optional=["check"])]
    # A ZIP of one class drops that folder from its names.
    start = listing.wrapper.rpartition("/")[2] + "/" if manifest.name.startswith("../") else ""
    places = {image: start + printable(image.name) for image in listing.images if "/" in start + image.name}
    row_of = _rows_of_copies(places, rows)
    label_in = {_home(row["copy"]): _check(row).label for row in rows} | {UNKNOWN_FOLDER: None}
    homes: dict[str, set[str]] = defaultdict(set)
    for image, row in row_of.items():
        homes[_home(row["copy"])].add(_home(places[image]))

    entries = []
    for image, place in places.items():
        home, known = _home(place), row_of.get(image)
        if home not in label_in and home.lower() in NO_LABEL_NAMES:
            entries.append(Entry(image.name, image, None, listing.name))
            continue
        label, cells = label_in.get(home, home), {"source": "person"}
        if known:
            check, old_home = _check(known), _home(known["copy"])
            if home == old_home:
                label = known["label"] or None
            elif check.by_model and home not in label_in and homes[old_home] == {home}:
                check = check._replace(label=label)  # To rename a folder is not to check its images.
            cells = {"name": known["name"], "source": known["source"], "check": str(check)}
        entries.append(Entry(image.name, image, label, listing.name, cells))
    return DataSet(listing.name, entries)


def _rows_of_copies(places: dict[Source, str], rows: list[Cells]) -> dict[Source, Cells]:
    """By content, else by place, else by file name. Among copies of one picture, the place decides."""
    by_place = {row["copy"]: row for row in rows}
    taken = set(places.values())
    by_picture: dict[bytes | None, list[Cells]] = defaultdict(list)
    by_file_name: dict[str, list[Cells]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["copy"] in taken):
        by_picture[_check(row).picture].append(row)
        if row["copy"] not in taken:
            by_file_name[row["copy"].rpartition("/")[2]].append(row)

    found = {}
    for image, place in places.items():
        copies, here = by_picture.get(picture_of(image), []), [by_place[place]] if place in by_place else []
        namesakes = by_file_name.get(place.rpartition("/")[2], [])
        moved = [row for row in namesakes if row in copies]
        if fitting := [row for row in here if row in copies] or moved or copies or here or namesakes:
            found[image] = fitting[0]
    return found


def _check(row: Cells) -> RowCheck:
    return RowCheck.parse(row["check"]) or RowCheck(None, row["label"] or None, row["source"].lower() == "model")


def _name(file: Source) -> str:
    return file.name.removeprefix("../")


def _home(place: str) -> str:
    return place.partition("/")[0]
