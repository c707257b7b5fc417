"""The images in a folder or in a ZIP of one, without the clutter that lies among them."""

import logging
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path
from zipfile import ZipFile

from handful.core.errors import TaskError
from handful.core.wording import counted, some
from handful.images.formats import sniff
from handful.images.kinds import Kind
from handful.images.source import Opener
from handful.inputs.archives import Member
from handful.inputs.companions import find_companions
from handful.inputs.paths import path_text
from handful.inputs.source import Source

logger = logging.getLogger(__name__)

SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found", "thumbs.db"}
)


class Keep(Flag):
    """What cannot be read and is listed all the same, to get a row with its error. The rest goes into a warning."""

    NOTHING = 0
    LOST_IMAGES = auto()
    """Broken links that are named like images."""
    OTHER_MEDIA = auto()
    """Videos, camera RAW files and the like."""


@dataclass
class Listing:
    name: str
    images: list[Source] = field(default_factory=list)
    """At any depth, sorted, and named by their paths from the top."""
    all_folders: set[str] = field(default_factory=set)
    """At any depth, empty ones too."""
    left_out: dict[str, str] = field(default_factory=dict)
    """What each mask, thumbnail or thing that cannot be read is, by name."""
    other_files: list[Source] = field(default_factory=list)
    """Tables, notes, masks and thumbnails."""
    wrapper: str = ""
    """The folder around a ZIP's images, which names leave out. A file beside it is named `../labels.csv`."""
    notes: list[str] = field(default_factory=list)
    """The warnings that reading it gave."""

    def add_file(self, file: Source, keep: Keep) -> None:
        found = sniff(file)
        if isinstance(found, Kind) and Keep.OTHER_MEDIA not in keep:
            self.left_out[file.name] = found.name
        elif found:
            self.images.append(file)
        else:
            self.other_files.append(file)

    def describe_left_out(self, folder: str = "") -> str:
        """The names below `folder` by kind, so that many files of one kind do not hide another."""
        kinds: dict[str, list[str]] = {}
        for name, kind in self.left_out.items():
            if not folder or f"{name}/".startswith(f"{folder}/"):
                kinds.setdefault(kind, []).append(name)
        return "; ".join(f"{some(names)} ({'each ' * (len(names) > 1)}{kind})" for kind, names in kinds.items())

    def warn(self, note: str) -> None:
        self.notes.append(note)
        logger.warning("%s", note)

    def finish(self) -> None:
        """Set masks and thumbnails aside, and say what was left out."""
        companions = find_companions(self.images)
        self.images = [image for image in self.images if image not in companions]
        self.other_files += companions
        self.left_out |= {image.name: kind for image, kind in companions.items()}
        if self.left_out:
            self.warn(f"left out {counted(len(self.left_out), 'item')} in {self.name}: {self.describe_left_out()}")


def list_folder(folder: Path, role: str, keep: Keep = Keep.NOTHING, *, without: Path | None = None) -> Listing:
    """`without` is the real path of a folder that is not entered."""
    listing = Listing(path_text(str(folder)))

    def walk(here: Path, prefix: str, trail: tuple[Path, ...]) -> None:
        """`trail` holds the real path of each folder on the way."""
        for entry in _visible_entries(here):
            name, path = prefix + path_text(entry.name), here / entry.name
            try:
                # A pipe is never opened. Only a link needs a look at the disk.
                mode = entry.stat().st_mode if entry.is_symlink() else None
                if stat.S_ISREG(mode) if mode else entry.is_file():
                    listing.add_file(Source(name, path, role), keep)
                elif entry.is_dir():
                    real = path.resolve()
                    if any(above.is_relative_to(real) for above in trail):
                        listing.left_out[name] = "a link back to a folder above it"
                    elif real != without:
                        listing.all_folders.add(name)
                        walk(path, f"{name}/", (*trail, real))
            except OSError as error:
                if name in listing.all_folders:
                    listing.left_out[name] = f"a folder: {str(error.strerror).lower()}"
                elif Keep.LOST_IMAGES in keep and sniff(lost := Source(name, path, role)):
                    listing.images.append(lost)
                else:
                    listing.left_out[name] = f"a broken link: {str(error.strerror).lower()}"

    try:
        walk(folder, "", (folder.resolve(),))
    except OSError as error:
        raise TaskError(f"the folder {folder} cannot be read: {str(error.strerror).lower()}") from error
    listing.finish()
    return listing


def list_zip(archive: ZipFile, name: str, role: str, keep: Keep = Keep.NOTHING) -> Listing:
    members = [(member.filename.replace("\\", "/"), Member(archive, member)) for member in archive.infolist()]
    return list_entries(((path, None if path.endswith("/") else file) for path, file in members), name, role, keep)


def list_entries(
    entries: Iterable[tuple[str, Opener | None]], name: str, role: str, keep: Keep = Keep.NOTHING
) -> Listing:
    """Files and folders that are not on a disk: each a path with `/` in it, and for a file its opener."""
    files, folders = [], set[tuple[str, ...]]()
    for path, opener in entries:
        parts = tuple(part for part in path.split("/") if part not in ("", ".", ".."))
        if parts and not any(map(is_clutter, parts)):
            folders.update(parts[:depth] for depth in range(1, len(parts) + (opener is None)))
            if opener:
                files.append((parts, opener))

    # Zipping a folder puts that folder around everything but, at times, a note.
    loose = (Source(parts[0], opener) for parts, opener in files if len(parts) == 1)
    is_wrapped = len({parts[0] for parts in folders}) == 1 and True not in map(sniff, loose)
    listing = Listing(name, all_folders={"/".join(parts[is_wrapped:]) for parts in folders} - {""})
    listing.wrapper = min(folders)[0] if is_wrapped else ""
    for parts, opener in sorted(files, key=lambda file: file[0]):
        listing.add_file(Source("/".join(parts[is_wrapped:] or ("..", *parts)), opener, role), keep)
    listing.finish()
    return listing


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not is_clutter(entry.name)), key=lambda entry: entry.name)
