"""A thumbnail of each labelled picture, by which an edited copy is known after the original has gone."""

import io
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from PIL import ExifTags, Image

from handful.core.errors import HandfulError, ImageError, TaskError
from handful.core.settings import Settings
from handful.core.threads import map_in_threads
from handful.images.decoder import preview
from handful.inputs import Source
from handful.project.database import Database
from handful.project.resemblance import SIDE, is_same_picture

TABLE = "CREATE TABLE thumbnails (digest BLOB PRIMARY KEY, png BLOB NOT NULL, taken TEXT NOT NULL)"
CHUNK = 32

File = tuple[bytes, Source]
"""A file, with the digest that it should have."""


class Thumbnails:
    """Thread-safe. They are made in a thread, so that a step does not wait for the decoder."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._worker = ThreadPoolExecutor(1, "handful-thumbnails")
        self._closing = threading.Event()

    def keep(self, files: Iterable[File], *, wait: bool, until_closed: bool = False) -> None:
        """Closing the project waits for them, unless they are wanted only `until_closed`."""
        work = self._worker.submit(self._make_all, list(files), until_closed)
        if wait:
            work.result()

    def shows(self, source: Source, digest: bytes | None) -> bool:
        """Whether this file shows the picture that had this digest. Without a thumbnail, it does not."""
        with suppress(TaskError, OSError):
            for png, taken in self._database.run("SELECT png, taken FROM thumbnails WHERE digest = ?", digest):
                if len({taken, _time_taken(source)} - {""}) < 2:
                    return is_same_picture(Image.open(io.BytesIO(png)), preview(source, SIDE, self._settings))
        return False

    def close(self) -> None:
        self._closing.set()
        self._worker.shutdown()

    def _make_all(self, files: list[File], until_closed: bool) -> None:
        with suppress(HandfulError):  # A full disk does not stop the labelling.
            for start in range(0, len(files), CHUNK):
                if until_closed and self._closing.is_set():
                    return
                lacking = [file for file in files[start : start + CHUNK] if not self._has(file[0])]
                if rows := list(filter(None, map_in_threads(self._make, lacking, self._settings.threads))):
                    with self._database.transaction():
                        self._database.run_many("INSERT OR IGNORE INTO thumbnails VALUES (?, ?, ?)", rows)

    def _has(self, digest: bytes) -> bool:
        database = self._database
        return database.version > 1 and bool(database.run("SELECT 1 FROM thumbnails WHERE digest = ?", digest))

    def _make(self, file: File) -> tuple[bytes, bytes, str] | None:
        digest, source = file
        with suppress(TaskError):
            preview(source, SIDE, self._settings).save(png := io.BytesIO(), "PNG")
            taken = _time_taken(source)
            return (digest, png.getvalue(), taken) if source.digest() == digest else None
        return None


def _time_taken(source: Source) -> str:
    """By the camera's clock, or empty. It tells apart two frames of a scene in which nothing has moved."""
    with suppress(ImageError), source.blamed(), source.open() as file, Image.open(file) as image:
        return str(image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ")
    return ""
