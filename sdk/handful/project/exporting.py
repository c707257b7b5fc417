"""Writing an export without harm to anything that is there."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from handful.classifier import Classifier
from handful.core.errors import OutputError
from handful.core.files import write_whole, writing
from handful.core.wording import some
from handful.inputs import Label
from handful.pipeline.local_classifier import make_classifier
from handful.project.catalog import Images
from handful.project.database import Database
from handful.project.decisions import Decisions
from handful.project.formats import FILE_WRITERS, FOLDER_WRITERS, ExportRow, Labelled
from handful.project.workspace import Workspace
from handful.render.sorting import check_destination, filling, put
from handful.result import Result

logger = logging.getLogger(__name__)


def export(work: Workspace, path: Path, format: str, *, person_only: bool) -> None:
    if format in FOLDER_WRITERS:
        check_destination(path, [work.catalog.images.folder])
    else:
        check_file(path, work.database)
    with suppress(OutputError):  # An export is how the labels leave a full disk.
        work.scanner.scan()

    images, decisions = work.current()
    if format == "classifier":
        write_file(path, bytes(classifier_of(work)), work.database)
        return
    if replaced := [image.name for image in images.displaced(decisions.labels)]:
        logger.warning("left out the labels of pictures whose names other files have taken: %s", some(replaced))
    labelled = collect(work, person_only=person_only)
    if not person_only and (unreadable := work.errors(work.catalog.images)):
        logger.warning("the model has no label for these images, which cannot be read: %s", some(unreadable))
    if not person_only and (drawn := work.open_audit(images, decisions)):
        logger.warning("left out these images of the open audit, until you have labelled them: %s", some(drawn))
    if format in FILE_WRITERS:
        write_file(path, FILE_WRITERS[format](labelled), work.database)
    else:
        files = FOLDER_WRITERS[format](labelled)
        with filling(path, list(files)) as draft:
            for place, source in files.items():
                put(source, draft / place, link=False)


def classifier_of(work: Workspace) -> Classifier[Result]:
    return make_classifier(work.model.pipeline, work.snapshot(whole=True).support())


def own_labels(images: Images, decisions: Decisions) -> dict[str, Label | None]:
    return {name: decisions.labels[image.id] for name, image in images.named(decisions.labels).items()}


def collect(work: Workspace, *, person_only: bool) -> Labelled:
    rows = []
    if person_only:
        images, decisions = work.current()
    else:
        snapshot = work.snapshot(whole=True)
        images, decisions = snapshot.space.catalog, snapshot.decisions
        if snapshot.has_classes:
            drawn = set(work.open_audit(images, decisions))
            guesses = (row for row in snapshot.result() if not row.error and row.name not in drawn)
            rows = [ExportRow(row.name, row.label, "model", row.confidence, row.unknown) for row in guesses]
    rows += [ExportRow(name, label, "person", None) for name, label in own_labels(images, decisions).items()]
    errors = work.errors(images)
    files = {name: images.source(image) for name, image in images.present.items() if name not in errors}
    model = f"handful {work.model.name} {work.model.model_id}"
    digests = {name: image.digest for name, image in (images.named(decisions.labels) | images.present).items()}
    rows.sort(key=lambda row: row.name.split("/"))
    return Labelled(rows, decisions.classes, files, digests, images.folder, model, work.model.pipeline.settings)


def check_file(path: Path, database: Database) -> None:
    """Only an empty file may be replaced, or an earlier export that nobody has edited."""
    with writing(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder, and this format is one file: name the file")
        if not path.exists():
            return
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
            if not path.stat().st_size or database.run("SELECT 1 FROM exports WHERE digest = ?", digest):
                return
    raise OutputError(f"{path} exists, and is not an untouched export of this project: choose another name")


def write_file(path: Path, content: bytes, database: Database) -> None:
    check_file(path, database)
    with suppress(OutputError), database.transaction():
        database.run("INSERT OR IGNORE INTO exports VALUES (?)", hashlib.sha256(content).digest())
    write_whole(path, content)
