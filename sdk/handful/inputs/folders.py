"""The images in a folder or in a ZIP of one, without the clutter that lies among them."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from handful.errors import TaskError
from handful.inputs.formats import is_image
from handful.inputs.paths import path_text
from handful.inputs.source import Opener, Source

logger = logging.getLogger(__name__)

SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found", "thumbs.db"}
)


@dataclass(frozen=True)
class Listing:
    name: str
    images: list[Source]
    """At any depth, sorted, and named by their paths from the top."""
    folders: list[str]
    """Those at the top, empty ones too, sorted."""

    def classes(self) -> dict[str, list[Source]]:
        """Each folder at the top is a class."""
        classes: dict[str, list[Source]] = {folder: [] for folder in self.folders}
        loose: list[Source] = []
        for image in self.images:
            folder, slash, _ = image.name.partition("/")
            (classes[folder] if slash else loose).append(image)
        if loose and classes:
            more = f" and {len(loose) - 1} more" if len(loose) > 1 else ""
            logger.warning("left out %s%s in %s: not in a class folder", loose[0].name, more, self.name)
        return classes


def list_images(folder: Path, role: str = "image") -> list[Source]:
    """The images at any depth. Each source's content is its path."""
    return list_folder(folder, role).images


def list_classes(folder: Path, role: str = "image") -> dict[str, list[Source]]:
    """The images of each class folder. A class may be empty."""
    return list_folder(folder, role).classes()


def list_folder(folder: Path, role: str) -> Listing:
    try:
        files = [Source(name, path, role) for name, path in _walk(folder, "", frozenset())]
        folders = [path_text(entry.name) for entry in _visible_entries(folder) if entry.is_dir()]
    except OSError as error:
        raise TaskError(f"the folder {error.filename} cannot be read: {str(error.strerror).lower()}") from error
    return Listing(str(folder), [file for file in files if is_image(file)], folders)


def list_zip(archive: ZipFile, name: str, role: str) -> Listing:
    entries: list[tuple[list[str], Opener | None]] = []
    for member in archive.infolist():
        path = member.filename.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        if not parts or any(map(is_clutter, parts)):
            continue
        if path.endswith("/"):
            entries.append(([*parts, ""], None))
        elif is_image(Source(path, opener := partial(archive.open, member))):
            entries.append((parts, opener))
        elif len(parts) > 1:  # It still shows that its folder exists.
            entries.append((parts, None))
    entries.sort(key=lambda entry: entry[0])

    # Zipping a folder puts that folder around everything.
    if len({parts[0] for parts, _ in entries}) == 1 and all(len(parts) > 1 for parts, _ in entries):
        entries = [(parts[1:], opener) for parts, opener in entries]
    images = [Source("/".join(parts), opener, role) for parts, opener in entries if opener]
    return Listing(name, images, sorted({parts[0] for parts, _ in entries if len(parts) > 1}))


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not is_clutter(entry.name)), key=lambda entry: entry.name)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[tuple[str, Path]]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up.
        return
    for entry in _visible_entries(folder):
        name, path = prefix + path_text(entry.name), folder / entry.name
        if path.is_dir():
            yield from _walk(path, name + "/", ancestors | {real})
        elif path.is_file() or not path.exists():  # A broken link is reported, and a pipe is never opened.
            yield name, path
