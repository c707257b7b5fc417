"""Whatever may stand for one image or many, as named sources."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeGuard

import numpy as np
from PIL import Image, ImageFile

from handful.errors import ImageError, TaskError
from handful.inputs.archives import open_zip
from handful.inputs.folders import Listing, list_folder, list_zip
from handful.inputs.paths import as_path, exists, is_folder, path_names
from handful.inputs.source import Source
from handful.settings import Settings

IMAGE_FORMS = "a path, bytes, an open binary file, a PIL image or a NumPy array"


class NamedImages(Protocol):
    """Something that names its own images, as Features do."""

    def as_sources(self, role: str) -> list[Source]: ...


def is_named(value: object) -> TypeGuard[NamedImages]:
    return hasattr(value, "as_sources")


def is_one_item(value: object) -> bool:
    """It may be iterable, and is still no list of images."""
    kinds = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | Source
    return isinstance(value, kinds) or hasattr(value, "read") or is_named(value)


def as_items(images: Any) -> list[object]:
    """One image or many, as a list."""
    if is_one_item(images):
        return [images]
    if hasattr(images, "__array__"):
        array = np.asarray(images)
        is_column = array.ndim == 1 and array.dtype.kind in "OU"  # Such as a data frame's paths.
        return list(array) if array.ndim == 4 or is_column else [array]
    return list(images) if isinstance(images, Iterable) else [images]


class ItemReader:
    """Lists images in one role, without decoding them."""

    def __init__(self, role: str, settings: Settings) -> None:
        self._role, self._settings = role, settings

    def each(self, items: Sequence[object], names: Iterable[object]) -> Iterable[list[Source]]:
        """The images of each item. `names` has a name for each, which serves if the item has no path."""
        by_path = path_names(items)
        for number, (item, name) in enumerate(zip(items, names, strict=True)):
            yield self.sources(item, by_path.get(number) or str(name))

    def sources(self, item: Any, name: str) -> list[Source]:
        if isinstance(item, Source):
            return [item]
        if is_named(item):
            return item.as_sources(self._role)
        if not isinstance(item, str | os.PathLike):
            return [Source(name, _content(item, f"{self._role} {name}"), self._role)]
        path = as_path(item)
        if (listing := self.listing(path)) is None:
            return [Source(name, path, self._role)]
        return [replace(image, name=f"{name}/{image.name}".removeprefix("./")) for image in listing.images]

    def listing(self, path: Path) -> Listing | None:
        """The contents of a folder or ZIP, or None for any other path."""
        if is_folder(path):
            return list_folder(path, self._role)
        if is_named_zip(path) and exists(path):
            return list_zip(open_zip(path, str(path), self._settings), str(path), self._role)
        return None


def is_named_zip(path: Path) -> bool:
    """A spreadsheet or a document is a ZIP too, so here the ending decides."""
    return path.suffix.lower() == ".zip"


def read_file(file: Any, subject: str) -> bytes:
    try:
        if isinstance(file, io.TextIOBase):
            raise TaskError(f"{subject} is open as text: pass its path, or open it with 'rb'")
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)  # It may just have been written, or used in another call.
        return file.read()
    except (OSError, ValueError) as error:
        raise ImageError(f"{subject} cannot be read: {error}") from error


def _content(item: Any, subject: str) -> bytes | Image.Image | np.ndarray:
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, Image.Image):
        return _pil_content(item, subject)
    if hasattr(item, "read"):
        return read_file(item, subject)
    if hasattr(item, "__array__"):
        return np.asarray(item)
    raise TaskError(f"{subject} is of type {type(item).__name__}: an image is {IMAGE_FORMS}")


def _pil_content(image: Image.Image, subject: str) -> Image.Image | bytes:
    """A JPEG that was only opened is read as its file: quicker, with its path's answer, and it stays unloaded."""
    if not isinstance(image, ImageFile.ImageFile) or not image.tile:
        return image
    if image.fp is None:
        raise ImageError(f"{subject} was closed before it was loaded: pass its path, or call load() on it first")
    is_untouched_jpeg = image.format in ("JPEG", "MPO") and image.tell() == 0 and not image.decoderconfig
    return read_file(image.fp, subject) if is_untouched_jpeg else image
