"""Copies of the targets in a folder for each label. The originals are never touched."""

import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import uuid4

from handful.core.errors import OutputError, TaskError
from handful.core.files import replacing, writing
from handful.inputs import Source
from handful.inputs.folder_names import UNKNOWN_FOLDER, UNSURE_FOLDER
from handful.inputs.folders import is_clutter
from handful.predictions import Predictions
from handful.render.review import Review

REVIEW_FOLDERS = {Review.UNKNOWN: UNKNOWN_FOLDER, Review.UNSURE: UNSURE_FOLDER}

# A leading dot would hide a folder or lead out of it. The rest is what the file system forbids.
UNSAFE = r"^\.|[\x00-\x1f/]"
UNSAFE_ON_WINDOWS = r'|[\\:*?"<>|]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))'
FORBIDDEN = re.compile(UNSAFE + (UNSAFE_ON_WINDOWS if os.name == "nt" else ""), re.IGNORECASE)
MAX_NAME_BYTES = 255
DRAFT_PREFIX = ".handful-sorting-"
ABANDONED = re.compile(rf"{re.escape(DRAFT_PREFIX)}\w+|\.\w{{8}}\.part")
"""The second is what an export of release 0.1 left."""


def check_targets(targets: Sequence[Source], use: str, option: str) -> None:
    if bare := next((target for target in targets if target.content is None), None):
        raise TaskError(
            f"{bare} comes from a features file, which has no image to {use}: pass the images, or leave out {option}"
        )


def check_destination(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder that is in use, before the work starts."""
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or not all(is_clutter(path.name) for path in folder.iterdir())):
            raise OutputError(f"{folder} is in use: choose a new or empty folder")
        for path in inputs:
            if folder.resolve().is_relative_to(path.resolve()):
                raise OutputError(f"{folder} is inside {path}, where the next run would read it: choose another")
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
    """Put each labelled target at `<label>/<name>`, or at `_unsure/<label>/<name>` or `_unknown/<name>` if marked.

    The folders appear at the end, so a run that is stopped leaves none that looks finished, and can be repeated.
    """
    plan = list(_plan(result, marks))
    with filling(folder, [place for _, place in plan]) as draft:
        for done, (source, place) in enumerate(plan, start=1):
            put(source, draft / place, link=link)
            progress(done, len(plan))


@contextmanager
def filling(folder: Path, places: Sequence[Path]) -> Iterator[Path]:
    """A hidden folder in which to write a file at each of the places. They all move into `folder` at the end."""
    draft = folder / f"{DRAFT_PREFIX}{uuid4().hex}"
    with writing(folder):
        for abandoned in [path for path in folder.glob(".*") if ABANDONED.fullmatch(path.name)]:
            shutil.rmtree(abandoned, ignore_errors=True)  # Its run was killed outright.
        try:
            draft.mkdir(parents=True)
            yield draft
            tops = sorted({place.parts[0] for place in places})
            is_whole = all(os.path.lexists(draft / place) for place in places)
            if not is_whole or any(os.path.lexists(folder / top) for top in tops):
                raise OutputError(f"{folder} was changed by something else during the run: choose a new or empty one")
            for top in tops:
                (draft / top).rename(folder / top)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _plan(result: Predictions, marks: Sequence[Review | None]) -> Iterator[tuple[Source, Path]]:
    places = Places()
    for review_folder in REVIEW_FOLDERS.values():
        places.claim(Path(), review_folder, owner=object())
    class_folders = {label: places.claim(Path(), str(label), owner=label) for label in result.classes}

    for source, label, mark in zip(result.sources, result.labels, marks, strict=True):
        if label is not None:
            place = class_folders[label]
            if mark:
                place = Path(REVIEW_FOLDERS[mark]) / (place if mark is Review.UNSURE else "")
            yield source, places.claim_path(place, source.name, owner=source)


class Places:
    """Hands out safe names that stay distinct, also where letter case and the form of accents are ignored."""

    def __init__(self) -> None:
        self._owners: dict[str, object] = {}

    def claim_path(self, parent: Path, path: str, owner: object) -> Path:
        """`claim` for a name that may have folders in it."""
        *folders, name = path.split("/")
        for folder in folders:
            parent = self.claim(parent, folder, owner=folder)
        return self.claim(parent, name, owner)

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
