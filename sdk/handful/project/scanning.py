"""Keeping the catalog in step with the folder."""

import logging
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from handful.core.errors import ImageError
from handful.core.wording import some
from handful.inputs import Source
from handful.inputs.folders import list_folder
from handful.project.catalog import Image, ImageCatalog, Images, stamp_of
from handful.project.database import Database
from handful.project.edits import carry_labels, find_edits
from handful.project.journal import StepJournal
from handful.project.thumbnails import Thumbnails
from handful.project.watching import States, Watcher

logger = logging.getLogger(__name__)

NEW = 0
"""The id of a file that has not been matched yet."""


class Scanner:
    def __init__(self, database: Database, catalog: ImageCatalog, journal: StepJournal, thumbnails: Thumbnails) -> None:
        self.left_out: dict[str, str] = {}
        """What the folder holds that is not read as an image, such as a video."""
        self.watcher = Watcher()
        self._database, self._catalog, self._journal, self._thumbnails = database, catalog, journal, thumbnails

    def scan(self, check: Callable[[Images, Sequence[Image]], None] | None = None) -> None:
        """`check` sees the files, read, before anything is stored, and may refuse them."""
        start = time.monotonic()
        while not (seen := self._try_scan(check)):
            pass
        self.watcher.accept(seen, start)

    def _try_scan(self, check: Callable[[Images, Sequence[Image]], None] | None) -> tuple[States, States] | None:
        """Files are read with no lock held, so another scan may come first. It then gives None."""
        with self._database.lock:
            self._catalog.catch_up()
            self._journal.catch_up()
            known, decisions = self._catalog.images, self._journal.decisions
        folders = self.watcher.look_at_folders(known.folder)
        # The project may lie among its images. To open its database as a file would drop this process's locks on it.
        listing = list_folder(known.folder, "image", without=self._database.path.parent)
        seen = self.watcher.look_at(known.folder, listing, folders)
        self.left_out = listing.left_out
        files = self._files(known, listing.images)
        if check:
            check(known, files)
        if changes := reconcile(list(known.by_id.values()), files, decisions.labels):
            old = known.by_id
            moves = [new for new in changes if new.id not in old or old[new.id]._replace(stamp=new.stamp) != new]
            after = Images(known.folder, old | {image.id: image for image in changes}, known.version)
            edits = find_edits(after, moves, decisions, self._thumbnails)
            with self._journal.turn():
                self._catalog.catch_up()
                now = self._catalog.images
                if now is not known and _places(now) != _places(known):
                    return None
                self._catalog.write(changes)
                if moves:
                    self._database.run("INSERT INTO scans DEFAULT VALUES")
                carried = carry_labels(edits, self._journal)
            self._thumbnails.keep(after.files(image for _, image in carried), wait=False)
            unlabelled = {origin.id for origin, _ in carried}
            if gone := [i.name for i in moves if not i.present and i.id in decisions.labels and i.id not in unlabelled]:
                logger.warning("these pictures are gone, and their labels are kept in case they return: %s", some(gone))
        return seen

    def _files(self, known: Images, sources: Sequence[Source]) -> list[Image]:
        """Only files that may have changed are read, and new ones if they may be an image that has gone."""
        files, stale = {}, []
        top = len(known.folder.parts)
        for source in sources:
            assert isinstance(source.content, Path)
            file = known.present.get(source.name) or Image(NEW, "/".join(source.content.parts[top:]), None, None)
            files[file.path] = file
            if file.digest and not _has_stamp(source, file.stamp):
                stale.append(file)
        files |= {file.path: file for file in self._catalog.read(stale)}
        if {image.digest for image in known.by_id.values()} - {None} - {file.digest for file in files.values()} or any(
            image.present and image.digest and image.path not in files for image in known.by_id.values()
        ):
            files |= {file.path: file for file in self._catalog.read([f for f in files.values() if not f.digest])}
        return list(files.values())


def reconcile(known: Sequence[Image], files: Sequence[Image], labelled: Container[int]) -> list[Image]:
    """Give each file the id of the image that it is, and return the records that change.

    Content decides, since names are reused and swapped. A file with new content is a new image.
    """
    unmatched = {file.path: file for file in files}
    matched: dict[int, Image] = {}

    def match(images: Iterable[Image], key: Callable[[Image], object]) -> None:
        waiting: dict[object, list[str]] = {}
        for file in reversed(unmatched.values()):
            waiting.setdefault(key(file), []).append(file.path)
        for image in images:
            if image.id not in matched and (paths := waiting.get(key(image))):
                matched[image.id] = unmatched.pop(paths.pop())._replace(id=image.id)

    # Labelled images choose first, so a label passes to a copy when its own file is deleted.
    read = sorted((image for image in known if image.digest), key=lambda image: not image.present)
    for group in ([image for image in read if image.id in labelled], read):
        match(group, lambda image: (image.digest, image.path))
        match(group, lambda image: (image.digest, image.path.rpartition("/")[2]))
        match(group, lambda image: image.digest)
    match((image for image in known if image.present and not image.digest), lambda image: image.path)  # Not read yet.

    first_id = max((image.id for image in known), default=NEW) + 1
    added = [file._replace(id=number) for number, file in enumerate(unmatched.values(), first_id)]
    updated = ((image, matched.get(image.id) or image._replace(present=False)) for image in known)
    return [new for old, new in updated if new != old] + added


def _places(images: Images) -> list[tuple[int, str, bool]]:
    return [(image.id, image.path, image.present) for image in images.by_id.values()]


def _has_stamp(source: Source, stamp: bytes | None) -> bool:
    with suppress(ImageError):
        return stamp is not None and stamp_of(source) == stamp
    return False
