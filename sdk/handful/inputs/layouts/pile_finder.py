"""Our CSV names images from the folder or ZIP that was labelled, and may be saved anywhere near it."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.wording import some
from handful.images.source import Opener
from handful.inputs.archives import is_named_zip, open_zip
from handful.inputs.folders import Keep, is_clutter, list_folder, list_zip
from handful.inputs.layouts.row_check import picture_of
from handful.inputs.paths import exists
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import resolve_path

MAX_DEPTH = 4
# A table may lie in a home folder, which is not worth searching to its end.
MAX_ENTRIES = 200_000
PROBES = 5


class PileFinder:
    def __init__(self, table: Path, settings: Settings) -> None:
        self._table, self._settings = table, settings
        self._zips: dict[Path, dict[str, Source]] = {}
        self._pictures: dict[Path, dict[bytes, Source]] = {}

    def content(self, path: Path) -> Path | Opener | None:
        """The file at a path, which may lead into a ZIP."""
        if exists(path):
            return path
        for archive in filter(is_named_zip, path.parents):
            if os.path.isfile(archive):  # noqa: PTH113  Path.is_file raises on a name that is too long.
                member = self._members(archive).get(path.relative_to(archive).as_posix())
                return member.open if member else None
        return None

    def find(self, names: Sequence[str], task: str = "") -> Path:
        """The nearest place that has most of the names, or else the table's folder. A batch's task may name it."""
        home = self._table.parent
        if self._count(home, names) == len(names):
            return home
        probes = names[:: max(1, len(names) // PROBES)]
        ranks: dict[Path, tuple[int, bool, int]] = {}
        for zips in (False, True):
            for place, depth in self._places.items():
                with suppress(TaskError):  # A ZIP nearby that cannot be read is none of our business.
                    if is_named_zip(place) == zips and 2 * self._count(place, probes) >= len(probes):
                        ranks[place] = (self._count(place, names), task in place.parts, -depth)
            if any(count == len(names) for count, _, _ in ranks.values()):
                break
        best = max(ranks.values(), default=None)
        first, *others = [place for place, rank in ranks.items() if rank == best] or [home]
        if any(self._digests(other, names) != self._digests(first, names) for other in others):
            raise TaskError(
                f"the names in {self._table} fit the images of several folders ({some([first, *others])}): save the"
                " table in the right one, or name it in a column called folder"
            )
        return first

    def by_picture(self, pile: Path) -> dict[bytes, Source]:
        if pile not in self._pictures:
            images = self._members(pile).values() if is_named_zip(pile) else list_folder(pile, SUPPORT).images
            self._pictures[pile] = {picture_of(image): image for image in images}
        return self._pictures[pile]

    @cached_property
    def _places(self) -> dict[Path, int]:
        """The folders and ZIPs under the table's folder and under the working folder, with their depth."""
        waiting = deque([(self._table.parent, 0), (Path(), 0)])
        places: dict[str, tuple[Path, int]] = {}
        budget = MAX_ENTRIES
        while waiting:
            place, depth = waiting.popleft()
            if (real := os.path.realpath(place)) in places:
                continue
            places[real] = place, depth
            if depth < MAX_DEPTH and budget > 0:
                with suppress(OSError), os.scandir(place) as entries:
                    for entry in entries:
                        budget -= 1
                        if not is_clutter(entry.name) and _is_place(entry):
                            waiting.append((place / entry.name, depth + 1))
        return dict(sorted(places.values()))

    def _count(self, place: Path, names: Sequence[str]) -> int:
        return sum(self.content(resolve_path(name, place)) is not None for name in names)

    def _digests(self, place: Path, names: Sequence[str]) -> list[bytes | None]:
        contents = ((name, self.content(resolve_path(name, place))) for name in names)
        return [Source(name, content, SUPPORT).digest() if content else None for name, content in contents]

    def _members(self, path: Path) -> dict[str, Source]:
        if path not in self._zips:
            self._zips[path] = {}
            archive = open_zip(path, str(path), self._settings)
            listing = list_zip(archive, str(path), SUPPORT, Keep.OTHER_MEDIA)
            self._zips[path] = {image.name: image for image in listing.images}
        return self._zips[path]


def _is_place(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir() or entry.name.lower().endswith(".zip")
    except OSError:
        return False
