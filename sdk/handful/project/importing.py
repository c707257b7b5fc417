"""Labels that a person made elsewhere: in class folders or in a CSV."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handful.errors import ImageError, TaskError
from handful.inputs import Source
from handful.inputs.columns import IMAGE_COLUMNS
from handful.inputs.folder_names import UNKNOWN_FOLDER
from handful.inputs.folders import list_folder
from handful.inputs.layouts import find_classes
from handful.inputs.paths import exists, hint_for_missing, is_folder
from handful.inputs.table import read_table, resolve_path
from handful.project.catalog import Catalog, Image
from handful.project.formats import MANIFEST_FILE
from handful.project.journal import Step
from handful.wording import counted, some

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    step: Step | None
    """None if every label was there already."""
    matched: int
    unmatched: list[str]
    """The labelled images that are not the project's."""
    summary: str = ""


def read_labels(path: Path, catalog: Catalog, project: Path) -> tuple[dict[str, str | None], list[str]]:
    """The labels by the names of the project's images, and the names that match none."""
    if not exists(path):
        raise TaskError(f"{path} does not exist: {hint_for_missing(path)}")
    finder = _Finder(catalog)
    labels: dict[str, str | None] = {}
    unmatched = []
    for source, name, label in _in_folders(path, project) if is_folder(path) else _in_table(path):
        if not (images := finder.find(source, name)):
            unmatched.append(source.name)
        for image in images:
            if labels.setdefault(image.name, label) != label:
                raise TaskError(f"{path} gives {image.name} two labels, {labels[image.name]!r} and {label!r}: keep one")
    if not labels:
        such = f", only {some(unmatched, 3)}" if unmatched else ""
        raise TaskError(
            f"{path} has no label by a person for an image in {catalog.images.folder}{such}: pass class folders or a"
            " CSV of image,label, and copy their images into that folder first"
        )
    if unmatched:
        logger.warning(
            "left out %s of %s, not the project's: %s", counted(len(unmatched), "image"), path, some(unmatched)
        )
    return labels, unmatched


def _in_table(path: Path) -> Iterator[tuple[Source, str, str | None]]:
    """A row with no label is one that nobody has filled in, unless its source says that a person left it so."""
    guessed = 0
    for row in read_table(path, [IMAGE_COLUMNS, "label"], optional=["source"]):
        name = next(row.cells[column] for column in IMAGE_COLUMNS if column in row.cells)
        source = row.cells["source"].lower()
        if source == "model":
            guessed += 1
        elif not name:
            raise TaskError(f"{path}, line {row.line}: the image is empty; fill it in or remove the row")
        elif row.cells["label"] or source == "person":
            as_name = Path(name.replace("\\", "/")).as_posix()
            yield Source(name, resolve_path(name, path.parent)), as_name, row.cells["label"] or None
    _warn_of_guesses(guessed, path, "set a row's source to person once you have checked it")


def _in_folders(folder: Path, project: Path) -> Iterator[tuple[Source, str, str | None]]:
    """In our own export, a copy that is still where the model put it is no person's label."""
    placed = {}
    if exists(manifest := folder / MANIFEST_FILE):
        placed = {row.cells["copy"]: row.cells for row in read_table(manifest, ["copy", "name", "label", "source"])}
    guessed = 0
    listing = list_folder(folder, "image", without=project)
    none = [image for image in listing.images if placed and image.name.startswith(f"{UNKNOWN_FOLDER}/")]
    listing.images = sorted(set(listing.images).difference(none), key=lambda image: image.name)
    classes: list[tuple[str | None, list[Source]]] = [*find_classes(listing).items(), (None, none)]
    for label, sources in classes:
        for source in sources:
            if (cells := placed.get(source.name)) is None:
                yield source, "", label
            elif cells["source"] == "model":
                guessed += 1
            else:
                yield source, cells["name"], cells["label"] or None
    _warn_of_guesses(guessed, folder, f"delete {MANIFEST_FILE} once you have checked them all")


def _warn_of_guesses(count: int, path: Path, advice: str) -> None:
    if count:
        logger.warning("left out %s in %s that the model gave: %s", counted(count, "label"), path, advice)


class _Finder:
    """Finds an image by its path, else by its name, else by its content, else by a file name that no other has."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._present = catalog.images.present
        self._by_file_name = _grouped((name.rpartition("/")[2], image) for name, image in self._present.items())
        self._by_digest: dict[object, list[Image]] | None = None

    def find(self, source: Source, name: str) -> list[Image]:
        assert isinstance(source.content, Path)
        with suppress(ValueError):
            path = Path(os.path.realpath(source.content.parent)) / source.content.name
            if image := self._present.get(path.relative_to(self._catalog.images.folder).as_posix()):
                return [image]
        if image := self._present.get(name):
            return [image]
        with suppress(ImageError):
            digest = source.digest()
            if self._by_digest is None:
                images = self._catalog.identify(list(self._present.values()))
                self._by_digest = _grouped((image.digest, image) for image in images)
            copies = self._by_digest.get(digest, [])
            return [image for image in copies if image.name.rpartition("/")[2] == source.content.name] or copies
        namesakes = self._by_file_name.get(name.rpartition("/")[2], [])
        return namesakes if len(namesakes) == 1 else []


def _grouped(pairs: Iterable[tuple[object, Image]]) -> dict[object, list[Image]]:
    groups: dict[object, list[Image]] = {}
    for key, image in pairs:
        groups.setdefault(key, []).append(image)
    return groups
