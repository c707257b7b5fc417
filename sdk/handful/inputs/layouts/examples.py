"""From a data set's entries to a support's examples."""

import logging
import os
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.core.wording import counted, some
from handful.inputs.class_names import class_key
from handful.inputs.folder_names import means_no_label
from handful.inputs.labels import several_labels
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.lone_table import Nearby
from handful.inputs.layouts.provenance import persons_entries
from handful.inputs.layouts.row_check import RowCheck, picture_of
from handful.inputs.support import Pair
from handful.inputs.text import Text, TextSource

logger = logging.getLogger(__name__)


def support_pairs(data_set: DataSet, settings: Settings) -> list[Pair]:
    pairs = [*map(_words_pair, data_set.words), *_image_pairs(data_set, settings)]
    order = {str(label): place for place, label in enumerate(data_set.classes)}
    return sorted(pairs, key=lambda pair: order.get(str(pair[1]), len(order))) if data_set.words else pairs


def _words_pair(entry: Entry) -> Pair:
    if entry.label is None:
        raise TaskError(f"{entry.where}: the text has no label; name its class, or remove the row")
    try:
        return TextSource.of(Text(entry.text)), entry.label
    except TaskError as error:
        raise type(error)(f"{entry.where}: {error}") from error


def _image_pairs(data_set: DataSet, settings: Settings) -> list[Pair]:
    entries = _labelled(persons_entries(data_set.entries), data_set.name)
    for label, instead in data_set.empty_classes.items():
        but = f" but {instead}" if instead else ""
        raise TaskError(f"the class {label!r} in {data_set.name} has no images{but}: add some, or remove its folder")
    if not data_set.entries and not data_set.table:
        raise TaskError(f"the support {data_set.name} has no class folders: put each class's images in its own folder")
    if data_set.entries and all(entry.label is None for entry in data_set.entries) and not entries:
        raise TaskError(f"no image of {data_set.name} has a label: fill in at least one for each class")
    count = len({entry.name for entry in entries})
    settings.enforce("max_support_images", count, f"the support has {count:,} images")
    if data_set.table and not all(entry.image and _shows_its_picture(entry) for entry in entries):
        entries = _from_piles(entries, data_set.entries, data_set.table, settings)

    firsts: dict[object, Entry] = {}
    pairs: list[Pair] = []
    for entry in entries:
        if not entry.image:
            raise ImageError(f"{entry.where}: there is no file {entry.name}; paths start from the table's folder")
        content = entry.image.content
        file = os.path.normpath(content) if isinstance(content, Path) else content if callable(content) else entry.image
        # Rows that agree on a file are one example: all.csv may repeat train.csv.
        if (first := firsts.setdefault(file, entry)) is entry:
            pairs.append((entry.image, entry.label))
        elif class_key(str(first.label)) != class_key(str(entry.label)):
            raise several_labels(f"{entry.name} ({first.where}, and {entry.where})", [first.label, entry.label])
    return pairs


def _labelled(entries: list[Entry], name: str) -> list[Entry]:
    if blank := [entry.name or entry.where for entry in entries if entry.label is None]:
        logger.warning("left out %s of %s with no label: %s", counted(len(blank), "row"), name, some(blank))
    for mark, count in Counter(entry.mark for entry in entries if entry.mark).items():
        fix = "rename it" if means_no_label(mark) else f'write it in quotes, as "{mark}"'
        logger.warning("%s is read as no label in %s: if it is a class, %s", mark, counted(count, "row"), fix)
    entries = [entry for entry in entries if entry.label is not None]
    if unknown := [entry.name for entry in entries if entry.cells.get("review") == "unknown"]:
        logger.warning("%s marks %s as unknown: clear the label to leave an image out", name, some(unknown))
    return entries


def _from_piles(entries: list[Entry], all_rows: list[Entry], table: Path, settings: Settings) -> list[Entry]:
    """A `name` starts from the folder or ZIP that was labelled. Each task of a batch has its own."""
    nearby = Nearby(table, settings)
    by_picture = cache(lambda pile: {picture_of(image): image for image in nearby.images_in(pile).values()})
    names: dict[str, list[str]] = defaultdict(list)
    for entry in filter(_needs_pile, all_rows):
        names[entry.cells.get("task", "")].append(entry.cells["name"])
    piles = {task: nearby.find_pile(its_names, task) for task, its_names in names.items()}
    if found := sorted(map(str, set(piles.values()) - {table.parent})):
        logger.warning("the names in %s start from another folder, so its images are read from %s", table, some(found))

    def in_pile(entry: Entry) -> Entry:
        name, pile = entry.cells["name"], piles[entry.cells.get("task", "")]
        named = replace(entry, image=nearby.file(name, pile, entry.name))
        if named.image and _shows_its_picture(named):
            return named
        if picture := _picture(entry):  # The files have moved since the export.
            return replace(entry, image=by_picture(pile).get(picture))
        raise ImageError(
            f"{entry.where}: there is no file {pile / name}; save the table in the folder of its images, or name that"
            " folder in a column called folder"
        )

    entries = [in_pile(entry) if _needs_pile(entry) else entry for entry in entries]
    lost = [entry.name for entry in entries if not entry.image and _picture(entry)]
    if lost and len(lost) == len(entries):
        raise ImageError(f"the pictures that {table} labels were not found near it: save it in their folder")
    if lost:
        logger.warning(
            "left out %s of %s, whose pictures are gone or changed: %s", counted(len(lost), "row"), table, some(lost)
        )
    return [entry for entry in entries if entry.image or not _picture(entry)]


def _picture(entry: Entry) -> bytes | None:
    check = RowCheck.parse(entry.cells.get("check", ""))
    return check.picture if check else None


def _shows_its_picture(entry: Entry) -> bool:
    return not _needs_pile(entry) or _picture(entry) in (None, picture_of(entry.image))


def _needs_pile(entry: Entry) -> bool:
    return "folder" not in entry.cells and entry.name.endswith(entry.cells.get("name", "\0").replace("\\", "/"))
