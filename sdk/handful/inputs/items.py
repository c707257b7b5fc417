"""Whatever may stand for one image or many, as named sources."""

import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.features.value import Features
from handful.images.arrays import as_array
from handful.images.decoder import picture
from handful.inputs.archives import is_named_zip, open_zip
from handful.inputs.columns import image_in, is_slice, is_stored_file
from handful.inputs.data_sets import as_rows
from handful.inputs.folders import Keep, Listing, list_folder, list_zip
from handful.inputs.labels import is_missing
from handful.inputs.paths import as_path, exists, is_folder, path_names
from handful.inputs.saved_features import holds_features, list_features
from handful.inputs.source import TARGET, Source, Stored
from handful.inputs.text import Text, TextSource, shortened
from handful.inputs.torch_data import is_batch, is_torch_stream

IMAGE_FORMS = "a path, bytes, an open binary file, a PIL image, an array or a tensor"


def is_one_item(value: object) -> bool:
    """It may be iterable, and is still no list of images."""
    kinds = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | Source | Text
    return isinstance(value, kinds) or hasattr(value, "read") or isinstance(value, Features) or is_stored_file(value)


def as_items(images: Any) -> list[object]:
    """One image or many, as a list. Stacks and batches in a list are taken apart."""
    if is_one_item(images):
        return [images]
    if rows := as_rows(images):
        return rows.images
    if hasattr(images, "__array__"):
        array = as_array(images)
        is_column = array.ndim == 1 and array.dtype.kind in "OU"  # Such as a data frame's paths.
        return list(array) if array.ndim == 4 or is_column else [array]
    if is_batch(images) or is_slice(images):
        return as_items(image_in(images))
    if not isinstance(images, Iterable):
        return [images]
    items: list[object] = []
    has_labels = is_torch_stream(images)
    for entry in images:
        item = image_in(entry) if has_labels or isinstance(entry, Mapping) or is_batch(entry) else entry
        items += as_items(item) if getattr(item, "ndim", None) == 4 else [item]
    return items


class ItemReader:
    """Lists images in one role, without decoding them."""

    def __init__(self, role: str, settings: Settings, keep: Keep = Keep.NOTHING) -> None:
        self.settings = settings
        self._role, self._keep = role, keep
        self._last_fetched = threading.local()

    def each(self, items: Sequence[object], names: Iterable[object]) -> Iterator[list[Source]]:
        """The images of each item. `names` has a name for each, which serves if the item has no path."""
        by_path = path_names(items)
        for number, (item, name) in enumerate(zip(items, names, strict=True)):
            yield self._sources(item, by_path.get(number) or str(name))

    def every(self, items: Sequence[object]) -> list[Source]:
        """The images of all the items. Those without a path are named by their index."""
        return [source for sources in self.each(items, range(len(items))) for source in sources]

    def _sources(self, item: Any, name: str) -> list[Source]:
        if isinstance(item, Source):
            return [item]
        if isinstance(item, Text):
            if self._role == TARGET:
                raise TaskError(
                    f"the text {shortened(item.words)} is no image: words go in the support, or in a search"
                )
            return [TextSource.of(item)]
        if isinstance(item, Features):
            return [Source(name, None, self._role, row) for name, row in zip(item.names, item.rows, strict=True)]
        if isinstance(item, Stored):
            name = item.name or name
            place = item.place if isinstance(item.place, Path) else partial(self._open_stored, item.place, name)
            return [Source(name, place, self._role)]
        if isinstance(item, str | os.PathLike) and (listing := self.listing(as_path(item))):
            if holds_features(as_path(item)):  # Named as the Features that it holds are.
                return listing.images
            return [replace(image, name=f"{name}/{image.name}".removeprefix("./")) for image in listing.images]
        return [self._source(item, name)]

    def listing(self, path: Path) -> Listing | None:
        """The contents of a folder, a ZIP or a features file, or None for any other path."""
        if is_folder(path):
            return list_folder(path, self._role, self._keep)
        if is_named_zip(path) and exists(path):
            return list_zip(open_zip(path, str(path), self.settings), str(path), self._role, self._keep)
        return list_features(path, self._role) if holds_features(path) else None

    def _source(self, item: object, name: str) -> Source:
        return Source(name, _content(item, f"{self._role} {name}"), self._role)

    def _open_stored(self, fetch: Callable[[], object], name: str) -> IO[bytes]:
        """A data set's item as a file. A thread hashes it and then decodes it, and random transforms must agree."""
        last = self._last_fetched
        if getattr(last, "fetch", None) is not fetch:
            source = self._source(fetch(), name)
            if isinstance(source.content, Path):
                return source.content.open("rb")
            if isinstance(source.content, bytes):
                last.data = source.content
            else:
                picture(source, self.settings).save(file := io.BytesIO(), "PNG", compress_level=0)
                last.data = file.getvalue()
            last.fetch = fetch
        return io.BytesIO(last.data)


def read_file(file: Any, subject: str) -> bytes:
    try:
        if isinstance(file, io.TextIOBase):
            raise TaskError(f"{subject} is open as text: pass its path, or open it with 'rb'")
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)  # It may just have been written, or used in another call.
        return file.read()
    except (OSError, ValueError) as error:
        raise ImageError(f"{subject} cannot be read: {error}") from error


def _content(item: Any, subject: str) -> Path | bytes | Image.Image | np.ndarray:
    if is_stored_file(item):
        item = item["bytes"] or item["path"]
    if isinstance(item, str | os.PathLike):
        return as_path(item)
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, Image.Image):
        return _pil_content(item, subject)
    if hasattr(item, "read"):
        return read_file(item, subject)
    if is_missing(item):
        raise TaskError(f"{subject} is of type {type(item).__name__}, an empty value: fill it in, or leave it out")
    if hasattr(item, "__array__"):
        return as_array(item)
    raise TaskError(f"{subject} is of type {type(item).__name__}: an image is {IMAGE_FORMS}")


def _pil_content(image: Image.Image, subject: str) -> Image.Image | bytes:
    """A JPEG that was only opened is read as its file: quicker, with its path's answer, and it stays unloaded."""
    if not isinstance(image, ImageFile.ImageFile) or not image.tile:
        return image
    if image.fp is None:
        raise ImageError(f"{subject} was closed before it was loaded: pass its path, or call load() on it first")
    is_untouched_jpeg = image.format in ("JPEG", "MPO") and image.tell() == 0 and not image.decoderconfig
    return read_file(image.fp, subject) if is_untouched_jpeg else image
