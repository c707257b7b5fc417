"""The project's images. An id stands for a content, and stays with it when its file is moved, deleted or put back."""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from handful.core.errors import ImageError
from handful.core.threads import map_in_threads
from handful.inputs import Source
from handful.inputs.paths import path_text
from handful.project.database import Database

TABLES = (
    """CREATE TABLE images (
        id INTEGER PRIMARY KEY, path BLOB NOT NULL, stamp BLOB, digest BLOB, present INTEGER NOT NULL,
        version INTEGER NOT NULL
    )""",
    "CREATE INDEX images_by_version ON images (version)",
    "CREATE TABLE scans (id INTEGER PRIMARY KEY, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)",
)


class Image(NamedTuple):
    id: int
    path: str
    """From the folder of images, with `/`."""
    stamp: bytes | None
    """While the file has this stamp, it has this digest."""
    digest: bytes | None
    """None until the file has been read."""
    present: bool = True

    @property
    def name(self) -> str:
        return self.path if self.path.isascii() else path_text(self.path)


class Images:
    """The catalog at one moment."""

    def __init__(self, folder: Path, by_id: dict[int, Image], version: int) -> None:
        self.folder, self.by_id, self.version = folder, by_id, version

    @cached_property
    def present(self) -> dict[str, Image]:
        """By name, in the order of a folder's listing."""
        images = (image for image in self.by_id.values() if image.present)
        return {image.name: image for image in sorted(images, key=lambda image: image.path.replace("/", "\0"))}

    def named(self, ids: Iterable[int]) -> dict[str, Image]:
        """These images by name. One that is missing gives way to a file that has taken its name."""
        images = (self.by_id[number] for number in ids)
        return {image.name: image for image in images if image.present or image.name not in self.present}

    def displaced(self, ids: Collection[int]) -> list[Image]:
        """Those of these images that `named` leaves out."""
        named = {image.id for image in self.named(ids).values()}
        return [self.by_id[number] for number in ids if number not in named]

    def source(self, image: Image) -> Source:
        return Source(image.name, self.folder / image.path)

    def files(self, images: Iterable[Image]) -> list[tuple[bytes, Source]]:
        """The digest and file of those that are there and have been read."""
        return [(image.digest, self.source(image)) for image in images if image.digest and image.present]


class ImageCatalog:
    """Use it under the database's lock, but for `read`."""

    def __init__(self, database: Database, folder: Path, threads: int) -> None:
        self.images = Images(folder, {}, 0)
        self.scans = 0
        """How often a scan has found changes."""
        self._database = database
        self._threads = threads

    def catch_up(self) -> None:
        old = self.images
        if rows := self._database.run("SELECT * FROM images WHERE version > ?", old.version):
            fresh = {row[0]: Image(row[0], os.fsdecode(row[1]), row[2], row[3], bool(row[4])) for row in rows}
            self.images = Images(old.folder, old.by_id | fresh, max(row[5] for row in rows))
            self.scans = self._database.run("SELECT count(*) FROM scans")[0][0]

    def write(self, images: Iterable[Image]) -> None:
        """Call it in a transaction that has caught up."""
        rows = ((image.id, os.fsencode(image.path), *image[2:], self.images.version + 1) for image in images)
        self._database.run_many("REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?)", rows)

    def read(self, images: Sequence[Image]) -> list[Image]:
        """The same, with the stamp and digest that their files have now. An unreadable file keeps its old digest."""

        def read_one(image: Image) -> Image:
            source = self.images.source(image)
            with suppress(ImageError):
                return image._replace(stamp=stamp_of(source), digest=source.digest())
            return image

        return list(map_in_threads(read_one, images, self._threads))

    def identify(self, images: Sequence[Image]) -> list[Image]:
        """Read and store the digests that are not known yet."""
        if read := [image for image in self.read([image for image in images if not image.digest]) if image.digest]:
            with self._database.transaction():
                self.catch_up()
                known = self.images.by_id
                self.write(image for image in read if known[image.id] == image._replace(stamp=None, digest=None))
        with self._database.lock:
            self.catch_up()
            return [self.images.by_id[image.id] for image in images]


def stamp_of(source: Source) -> bytes | None:
    stamp = source.stamp()
    return stamp and hashlib.sha256(stamp).digest()[:12]
