"""A CSV of images and their labels, as a support: one that was typed, or our own output, corrected."""

import logging
from collections.abc import Iterator
from pathlib import Path

from handful.errors import ImageError, TaskError
from handful.inputs.pile_finder import PileFinder
from handful.inputs.source import SUPPORT, Source
from handful.inputs.support import Pair
from handful.inputs.table import IMAGE_COLUMNS, Row, read_table, resolve_path
from handful.settings import Settings
from handful.wording import counted, some

logger = logging.getLogger(__name__)


def table_pairs(path: Path, settings: Settings) -> Iterator[Pair]:
    rows = list(read_table(path, [IMAGE_COLUMNS, "label"], optional=["task", "folder", "review"]))
    finder = PileFinder(path, settings)
    if rows and "name" in rows[0].cells:
        rows = _labelled(rows, path)
        settings.enforce("max_support_images", len(rows), f"{path} labels {len(rows):,} images")
        starts = _piles(rows, path, finder)
    else:
        starts = [path.parent] * len(rows)

    for row, start in zip(rows, starts, strict=True):
        column = next(column for column in IMAGE_COLUMNS if column in row.cells)
        for needed in (column, "label"):
            if not row.cells[needed]:
                raise TaskError(f"{path}, line {row.line}: the {needed} is empty; fill it in or remove the row")
        image = resolve_path(row.cells[column], start)
        if (content := finder.content(image)) is None:
            raise ImageError(f"{path}, line {row.line}: there is no file {image}; {_how_paths_start(column)}")
        task = row.cells["task"] if column == "name" else ""
        yield Source(Path(task, row.cells[column].replace("\\", "/")).as_posix(), content, SUPPORT), row.cells["label"]


def _labelled(rows: list[Row], path: Path) -> list[Row]:
    """In our output a skipped image has no label, and neither has one that is of no class."""
    if blank := [row.line for row in rows if not row.cells["label"]]:
        logger.warning("left out %s of %s with no label: line %s", counted(len(blank), "row"), path, some(blank))
    if unknown := [row.line for row in rows if row.cells["label"] and row.cells["review"] == "unknown"]:
        logger.warning("%s marks line %s as unknown: clear the label to leave an image out", path, some(unknown))
    return [row for row in rows if row.cells["label"]]


def _piles(rows: list[Row], path: Path, finder: PileFinder) -> list[Path]:
    """For each row, the folder or ZIP from which its name starts."""
    names: dict[str, list[str]] = {}
    for row in rows:
        if not row.cells["folder"]:
            names.setdefault(row.cells["task"], []).append(row.cells["name"])
    piles = {task: finder.find(its_names, task) for task, its_names in names.items()}
    if found := sorted(map(str, set(piles.values()) - {path.parent})):
        logger.warning("the names in %s start from another folder, so its images are read from %s", path, some(found))
    return [
        resolve_path(row.cells["folder"], path.parent) if row.cells["folder"] else piles[row.cells["task"]]
        for row in rows
    ]


def _how_paths_start(column: str) -> str:
    if column == "name":
        return "save the table in the folder of its images, or name that folder in a column called folder"
    return "paths start from the table's folder"
