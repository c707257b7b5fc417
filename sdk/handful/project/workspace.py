"""An open project's files, and what has been read from them so far."""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from handful.bundle import DEFAULT_MODEL
from handful.bundle.words import WORDS_MODEL
from handful.core.errors import OutputError, TaskError
from handful.core.wording import counted, some
from handful.inputs import Label
from handful.inputs.paths import exists
from handful.model import Model
from handful.project import location
from handful.project.catalog import Image, ImageCatalog, Images
from handful.project.checked_database import DECISIONS_FILE, CheckedDatabase
from handful.project.decisions import Decisions, Spellings
from handful.project.embedding import Embedding
from handful.project.journal import Step, StepJournal
from handful.project.scanning import Scanner
from handful.project.snapshot import Snapshot
from handful.project.space import Space
from handful.project.store import FeatureStore
from handful.project.thumbnails import Thumbnails

logger = logging.getLogger(__name__)


class Workspace:
    """Thread-safe."""

    def __init__(
        self, folder: Path, images: Path | None, model: Model | str | os.PathLike[str] | None, *, background: bool
    ) -> None:
        location.check_folders(folder, images)
        if not exists(folder / DECISIONS_FILE):  # A model that does not load should leave nothing behind.
            model = location.load_model(model)
        self._background = background
        self._building = threading.Lock()
        self._snapshot: Snapshot | None = None
        with ExitStack() as opened:
            self.folder = folder.resolve()
            self.database = CheckedDatabase(self.folder)
            opened.callback(self.database.close)
            stored = location.stored_settings(self.database)
            images = images.resolve() if images else location.find_images(self.folder, stored)
            self.model = location.load_model(model, stored.get("model", DEFAULT_MODEL))
            self.store = FeatureStore(self.folder, self.model.pipeline.embedder_record())
            opened.callback(self.store.database.close)
            self.journal = StepJournal(self.database)
            self.catalog = ImageCatalog(self.database, images, self.model.pipeline.settings.threads)
            self.thumbnails = Thumbnails(self.store.database, self.model.pipeline.settings)
            opened.callback(self.thumbnails.close)
            self.scanner = Scanner(self.database, self.catalog, self.journal, self.thumbnails)
            self.embedding = Embedding(
                self.model.pipeline, self.catalog, self.store, lambda: list(self.journal.decisions.labels)
            )
            opened.callback(self.embedding.stop)
            try:
                old = stored.get("images", str(images))
                self.scanner.scan(partial(location.check_same_images, old=old) if old != str(images) else None)
                location.store_settings(self.database, images, self.model)
                self.refresh(scan=False)
            except OutputError as error:
                if not self.journal.last:
                    raise
                logger.warning("%s", error)  # The labels can still be read, and exported to another disk.
            if self.journal.decisions.words and not self.model.pipeline.reads_words:
                logger.warning("the classes' words are kept but not used: they need the model %s", WORDS_MODEL)
            self.keep_thumbnails(self.journal.decisions.labels, until_closed=True)
            opened.callback(self.database.back_up)
            self.close = opened.pop_all().close

    def refresh(self, *, scan: bool = True) -> None:
        if scan:
            self.scanner.scan()
            self.embedding.failure = None
        self.current()
        if not self._background:
            self.embedding.run()
            if errors := self.errors(self.catalog.images):
                logger.warning("%s cannot be read: %s", counted(len(errors), "image"), some(errors))

    def current(self) -> tuple[Images, Decisions]:
        """With what any process has done since, and with files that have come or gone."""
        if self.scanner.watcher.sees_change(rested=self._background):
            with suppress(TaskError, OutputError):  # An unplugged drive or a full disk does not hide the labels.
                self.scanner.scan()
        with self.database.lock:
            self.journal.catch_up()  # First, so that every image of a step is known.
            self.catalog.catch_up()
            state = self.catalog.images, self.journal.decisions
        if self._background:
            self.embedding.start()
        return state

    def has_changed(self, images: Sequence[Image]) -> bool:
        """Whether any of these files has other content than the last scan found. If so, it scans again."""
        known = [image for image in images if image.present and image.digest]
        if [image.digest for image in self.catalog.read(known)] == [image.digest for image in known]:
            return False
        self.scanner.scan()
        return True

    def write_labels(self, action: str, labels: Mapping[Image, Label | None], author: str) -> Step | None:
        """Call it in the journal's turn."""
        spellings = Spellings(self.journal.decisions.classes)
        settled = [None if label is None else spellings.settle(label, image.name) for image, label in labels.items()]
        self.check_classes(spellings)
        ids = [image.id for image in labels]
        return self.journal.write(author, action, images=ids, labels=settled) if ids else None

    def check_classes(self, spellings: Spellings) -> None:
        if (count := len(spellings.classes)) > len(self.journal.decisions.classes):
            self.model.pipeline.settings.enforce("max_classes", count, f"the project would have {count:,} classes")

    def keep_thumbnails(self, ids: Iterable[int], *, until_closed: bool = False) -> None:
        images = self.catalog.images
        files = images.files(images.by_id[number] for number in ids if number in images.by_id)
        self.thumbnails.keep(files, wait=not self._background, until_closed=until_closed)

    def errors(self, images: Images) -> dict[str, str]:
        errors = self.embedding.errors
        return {image.name: error for image, error in errors.items() if images.by_id.get(image.id) == image}

    def open_audit(self, images: Images, decisions: Decisions) -> list[str]:
        """The names that are drawn, and can still be answered."""
        drawn = dict.fromkeys(image for audit in decisions.audits for image in audit["images"])
        errors = self.errors(images)
        waiting = (images.by_id.get(image) for image in drawn if image not in decisions.labels)
        return [image.name for image in waiting if image and image.present and image.name not in errors]

    def snapshot(self, *, whole: bool) -> Snapshot:
        """If `whole`, every image has features or an error. Otherwise it does not wait for the background."""
        while True:
            self.current()
            if whole or not self._background:
                self.embedding.run()
            with self._building:
                with self.database.lock:
                    images, decisions = self.catalog.images, self.journal.decisions
                if whole and not self.embedding.has_finished(images):
                    continue
                self.store.catch_up()
                old, errors = self._snapshot, self.errors(images)
                is_same_space = old and old.space.catalog is images and old.space.stored == len(self.store)
                if not (old and is_same_space and old.decisions is decisions and old.errors == errors):
                    space = old.space if old and is_same_space else Space(images, self.store)
                    old = self._snapshot = Snapshot(self.model.pipeline, space, decisions, decisions.audits, errors)
                return old
