"""Keeping the catalog in step with the folder."""

import logging
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from handful.errors import ImageError
from handful.inputs import Source
from handful.inputs.folders import list_folder
from handful.project.catalog import Catalog, Image, Images, stamp_of
from handful.project.database import Database
from handful.project.journal import Journal
from handful.wording import some

logger = logging.getLogger(__name__)

NEW = 0
"""The id of a file that has not been matched yet."""
REST = 20
"""While a person waits for answers, a scan is followed by this many times its length without one."""


class Scanner:
    def __init__(self, database: Database, catalog: Catalog, journal: Journal) -> None:
        self.left_out: dict[str, str] = {}
        """What the folder holds that is not read as an image, such as a video."""
        self._database, self._catalog, self._journal = database, catalog, journal
        self._folder_times: dict[Path, int | None] = {}
        self._rested_at = 0.0

    def is_due(self, *, rested: bool) -> bool:
        """Whether a file has come or gone. One that is rewritten in place leaves its folder's time alone."""
        if rested and time.monotonic() < self._rested_at:
            return False
        return any(_time_of(folder) != then for folder, then in self._folder_times.items())

    def scan(self, check: Callable[[Images, Sequence[Image]], None] | None = None) -> None:
        """`check` sees the files, read, before anything is stored, and may refuse them."""
        start = time.monotonic()
        while not self._try_scan(check):
            pass
        self._rested_at = time.monotonic() + REST * (time.monotonic() - start)

    def _try_scan(self, check: Callable[[Images, Sequence[Image]], None] | None) -> bool:
        """Files are read with no lock held, so another scan may come first."""
        with self._database.lock:
            self._catalog.catch_up()
            self._journal.catch_up()
            known, labelled = self._catalog.images, self._journal.decisions.labels
        times = {folder: _time_of(folder) for folder in (known.folder, *self._folder_times)}
        # The project may lie among its images. To open its database as a file would drop this process's locks on it.
        listing = list_folder(known.folder, "image", without=self._database.path.parent)
        folders = [known.folder, *(known.folder / name for name in listing.all_folders)]
        self._folder_times = {folder: times.get(folder) or _time_of(folder) for folder in folders}
        self.left_out = listing.left_out
        files = self._files(known, listing.images)
        if check:
            check(known, files)
        if not (changes := reconcile(list(known.by_id.values()), files, labelled)):
            return True

        with self._database.transaction():
            self._catalog.catch_up()
            now = self._catalog.images
            if now is not known and _places(now) != _places(known):
                return False
            self._catalog.write(changes)
            if any(_without_stamp(image) != _without_stamp(known.by_id.get(image.id)) for image in changes):
                self._database.run("INSERT INTO scans DEFAULT VALUES")
        _report([(known.by_id[image.id], image) for image in changes if image.id in labelled])
        return True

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

    Content counts for more than a name, since names are reused and swapped.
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
    match((image for image in known if image.present), lambda image: image.path)  # Edited, or not read yet.

    first_id = max((image.id for image in known), default=NEW) + 1
    added = [file._replace(id=number) for number, file in enumerate(unmatched.values(), first_id)]
    updated = ((image, matched.get(image.id) or image._replace(present=False)) for image in known)
    return [new for old, new in updated if new != old] + added


def _report(changes: Sequence[tuple[Image, Image]]) -> None:
    if gone := [new.name for _, new in changes if not new.present]:
        logger.warning("these files are gone, and their labels are kept in case they return: %s", some(gone))
    if edited := [new.name for old, new in changes if old.digest and new.digest != old.digest]:
        logger.warning("these files have changed since they were labelled, and keep their labels: %s", some(edited))


def _places(images: Images) -> list[tuple[int, str, bool]]:
    return [(image.id, image.path, image.present) for image in images.by_id.values()]


def _without_stamp(image: Image | None) -> Image | None:
    return image and image._replace(stamp=None)


def _has_stamp(source: Source, stamp: bytes | None) -> bool:
    with suppress(ImageError):
        return stamp is not None and stamp_of(source) == stamp
    return False


def _time_of(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return None
