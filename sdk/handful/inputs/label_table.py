"""A CSV of images and their labels, as a support."""

import logging
from collections.abc import Iterator
from pathlib import Path

from handful.errors import ImageError, TaskError
from handful.inputs.paths import exists
from handful.inputs.source import SUPPORT, Source
from handful.inputs.support import Pair
from handful.inputs.table import read_table, resolve_path

logger = logging.getLogger(__name__)


def table_pairs(path: Path) -> Iterator[Pair]:
    labels: dict[str, None] = {}
    for row in read_table(path, ["image", "label"]):
        for column, cell in row.cells.items():
            if not cell:
                raise TaskError(f"{path}, line {row.line}: the {column} is empty; fill it in or remove the row")
        image = resolve_path(row.cells["image"], path.parent)
        if not exists(image):
            raise ImageError(f"{path}, line {row.line}: there is no file {image}; paths start from the table's folder")
        labels[row.cells["label"]] = None
        yield Source(Path(row.cells["image"].replace("\\", "/")).as_posix(), image, SUPPORT), row.cells["label"]
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            logger.warning("%r and %r in %s are two classes: spell them alike if they are one", other, label, path)
