"""Copies of the targets in a folder for each label. The originals are never touched."""

import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

from handful.errors import OutputError
from handful.files import replacing, writing
from handful.inputs import Source
from handful.inputs.class_folders import UNKNOWN_FOLDER, UNSURE_FOLDER
from handful.inputs.folders import is_clutter
from handful.predictions import Predictions
from handful.render.review import Review

REVIEW_FOLDERS = {Review.UNKNOWN: UNKNOWN_FOLDER, Review.UNSURE: UNSURE_FOLDER}

# A leading dot would hide a folder or lead out of it. The rest is what the file system forbids.
UNSAFE = r"^\.|[\x00-\x1f/]"
UNSAFE_ON_WINDOWS = r'|[\\:*?"<>|]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))'
FORBIDDEN = re.compile(UNSAFE + (UNSAFE_ON_WINDOWS if os.name == "nt" else ""), re.IGNORECASE)
MAX_NAME_BYTES = 255


def check_destination(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder that is in use, before the work starts."""
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or not all(is_clutter(path.name) for path in folder.iterdir())):
            raise OutputError(f"{folder} is in use: sort into a new or empty folder")
        for path in inputs:
            if folder.resolve().is_relative_to(path.resolve()):
                raise OutputError(f"{folder} is inside {path}, where the next run would read it: sort somewhere else")
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise OutputError(f"{folder} cannot be made: {nearest} is not a folder that you may write to")


def sort_into(
    folder: Path,
    result: Predictions,
    marks: Sequence[Review | None],
    *,
    link: bool,
    progress: Callable[[int, int], None],
) -> None:
    """Put each labelled target at `<label>/<name>`, or at `_unsure/<label>/<name>` or `_unknown/<name>` if marked."""
    places = Places()
    for review_folder in REVIEW_FOLDERS.values():
        places.claim(Path(), review_folder, owner=object())
    class_folders = {label: places.claim(Path(), str(label), owner=label) for label in result.classes}

    for done, (source, label, mark) in enumerate(zip(result.sources, result.labels, marks, strict=True), start=1):
        if label is not None:
            place = class_folders[label]
            if mark:
                place = Path(REVIEW_FOLDERS[mark]) / (place if mark is Review.UNSURE else "")
            *parents, name = source.name.split("/")
            for parent in parents:
                place = places.claim(place, parent, owner=parent)
            put(source, folder / places.claim(place, name, owner=source), link=link)
        progress(done, len(result))


class Places:
    """Hands out safe names that stay distinct, also where letter case and the form of accents are ignored."""

    def __init__(self) -> None:
        self._owners: dict[str, object] = {}

    def claim(self, parent: Path, name: str, owner: object) -> Path:
        """The same owner gets the same place again."""
        return next(
            parent / candidate
            for candidate in _safe_names(name)
            if self._owners.setdefault(unicodedata.normalize("NFC", f"{parent}/{candidate}").casefold(), owner) == owner
        )


def _safe_names(name: str) -> Iterator[str]:
    safe = Path(FORBIDDEN.sub("_", name) or "_")
    stem, suffix = (safe.stem, safe.suffix) if len(safe.suffix) <= 6 else (safe.name, "")
    for number in count(1):
        ending = suffix if number == 1 else f" ({number}){suffix}"
        yield stem.encode(errors="replace")[: MAX_NAME_BYTES - len(ending.encode())].decode(errors="ignore") + ending


def put(source: Source, path: Path, *, link: bool) -> None:
    if os.path.lexists(path):
        raise OutputError(f"{path} was made by something else during the run: sort into a new or empty folder")
    original = source.content if isinstance(source.content, Path) else None
    with replacing(path, durable=False) as draft:
        if original and link:
            draft.symlink_to(original.resolve())
            return
        with source.open() as file, draft.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        if original:
            status = original.stat()
            os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
