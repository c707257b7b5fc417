"""Where a project, its images and its model are. The first two may have been moved, together or apart."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.bundle.migration import SUCCESSORS
from handful.core.errors import ModelError, TaskError, UnknownModelError
from handful.core.files import writing
from handful.inputs.folders import is_clutter
from handful.inputs.paths import exists, hint_for_missing, is_folder
from handful.model import Model, load
from handful.project.catalog import Image, Images
from handful.project.checked_database import BACKUP_FILE, DECISIONS_FILE
from handful.project.database import Database

logger = logging.getLogger(__name__)


def check_folders(folder: Path, images: Path | None) -> None:
    """Refuse before anything is made."""
    if images is not None and not exists(images):
        raise TaskError(f"the folder {images} does not exist: {hint_for_missing(images)}")
    if images is not None and not is_folder(images):
        raise TaskError(f"{images} is not a folder: pass the folder of images, unpacked if it is a ZIP")
    if exists(folder / DECISIONS_FILE):
        return
    if exists(folder / BACKUP_FILE):
        raise TaskError(f"{folder / DECISIONS_FILE} is missing: copy {folder / BACKUP_FILE} to that name")
    if images is None:
        raise TaskError(f"there is no project at {folder}: check the path, or pass images= to start one")
    with writing(folder):
        names = [path.name for path in folder.iterdir()] if is_folder(folder) else []
    is_being_made = DECISIONS_FILE in names
    if not is_being_made and (not all(map(is_clutter, names)) or (exists(folder) and not is_folder(folder))):
        raise TaskError(f"{folder} is in use, and is not a project: choose a new or empty folder")


def stored_settings(database: Database) -> dict[str, str]:
    return {name: json.loads(value) for name, value in database.run("SELECT name, value FROM settings")}


def store_settings(database: Database, images: Path, model: Model) -> None:
    settings = {"images": str(images), "model": _reference(model)}
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        settings["images_from_here"] = Path(os.path.relpath(images, database.path.parent)).as_posix()
    if settings != stored_settings(database):
        with database.transaction():
            database.run("DELETE FROM settings")
            database.run_many("INSERT INTO settings VALUES (?, ?)", ((n, json.dumps(v)) for n, v in settings.items()))


def find_images(folder: Path, stored: dict[str, str]) -> Path:
    """The folder that lies as it did from the project, as after both were copied, or else the one at the old path."""
    for place in ("images_from_here", "images"):
        if place in stored and is_folder(images := folder / stored[place]):
            return images.resolve()
    raise TaskError(
        f"the images of {folder} are not at {stored.get('images', 'a known place')}: pass images= with the folder where"
        " they are now. No label is lost."
    )


def check_same_images(known: Images, files: Sequence[Image], old: str) -> None:
    """Another pile may have the same file names, and must not inherit their labels."""
    digests = {image.digest for image in known.by_id.values()} - {None}
    if files and digests and digests.isdisjoint(file.digest for file in files):
        raise TaskError(
            f"{known.folder} holds none of this project's images, which were in {old}: pass images= with the folder"
            " where they are now, or start another project"
        )


def load_model(given: Model | str | os.PathLike[str] | None, stored: str = DEFAULT_MODEL) -> Model:
    try:
        model = given if isinstance(given, Model) else load(given or stored)
    except UnknownModelError:
        if given or stored not in SUCCESSORS:
            raise
        logger.warning("the model %s is retired: the project keeps its labels and uses %s", stored, SUCCESSORS[stored])
        model = load(SUCCESSORS[stored])
    accepts = model.pipeline.bundle.manifest.accepts
    if model.pipeline.encoder.fingerprint is None or accepts.ways or accepts.shots:
        raise TaskError(f"the model {model.name} is tied to one task shape, and a project grows: use the default model")
    return model


def _reference(model: Model) -> str:
    """Its name if that finds it, so that the project opens on another machine too."""
    with suppress(ModelError):
        if open_bundle(model.name, model.pipeline.settings).folder == model.pipeline.bundle.folder:
            return model.name
    return str(model.pipeline.bundle.folder.resolve())
