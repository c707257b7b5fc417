"""A table that is given by itself. Its paths start from its folder, or from a folder or ZIP near it."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.wording import some
from handful.inputs.archives import is_named_zip, open_zip
from handful.inputs.folder_names import is_container
from handful.inputs.folders import Keep, is_clutter, list_folder, list_zip
from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.matching import FileIndex
from handful.inputs.layouts.tables import Budget, read_rows
from handful.inputs.paths import exists, path_text
from handful.inputs.source import SUPPORT, Source
from handful.inputs.table import resolve_path

MAX_DEPTH = 4
# A table may lie in a home folder, which is not worth searching to its end.
MAX_ENTRIES = 200_000
PROBES = 5


def read(table: Path, settings: Settings) -> DataSet:
    nearby, home = Nearby(table, settings), table.parent
    every = read_rows(Source(str(table), table), Budget(is_packed=False), with_words=True)
    rows = [row for row in every if row.name or not row.text]
    rows = [replace(row, image=row.image or nearby.file(row.paths[0], home, row.name)) for row in rows]
    # The names in our own tables start from whatever folder was labelled, which only a support looks for.
    is_ours = all(row.cells.get("name") == row.paths[0] and "." in row.paths[0] for row in rows)
    if not is_ours and not any(row.image for row in rows):
        walk = _walk([home], lambda name: is_container(name) or name == table.stem)
        paths = [folder / name for folder, _, names in walk for name in names]
        files = [Source(path_text(path.relative_to(home).as_posix()), path, SUPPORT) for path in paths]
        rows = FileIndex(files).matched(rows, table.name)
    classes = list(dict.fromkeys(row.label for row in every))
    return DataSet(str(table), rows, table=table, words=_words(every), classes=classes)


def _words(rows: list[Entry]) -> list[Entry]:
    """Texts beside images are captions, and are left out, if they differ within a class."""
    beside = {(row.label, row.text) for row in rows if row.name and row.text}
    are_captions = len(beside) > len({label for label, _ in beside})
    return [row for row in rows if row.text and not (row.name and (are_captions or row.label is None))]


class Nearby:
    """The folders and ZIPs around a table. A pile is the one whose images it labels."""

    def __init__(self, table: Path, settings: Settings) -> None:
        self._table, self._settings = table, settings
        self.images_in = cache(self._images_in)

    def file(self, text: str, pile: Path, name: str = "") -> Source | None:
        """The file at a path, which may lead into a ZIP."""
        if exists(path := resolve_path(text, pile)):
            return Source(name, path, SUPPORT) if text else None
        for archive in filter(os.path.isfile, filter(is_named_zip, path.parents)):
            if member := self.images_in(archive).get(path.relative_to(archive).as_posix()):
                return replace(member, name=name)
        return None

    def find_pile(self, names: Sequence[str], task: str) -> Path:
        """The nearest place that has most of the names, or else the table's folder. A batch's task may name it."""
        if self._count(home := self._table.parent, names) == len(names):
            return home
        probes = names[:: max(1, len(names) // PROBES)]
        ranks: dict[Path, tuple[int, bool, int]] = {}
        for place, depth in self._places.items():
            if is_named_zip(place) and max(ranks.values(), default=[0])[0] == len(names):
                break
            with suppress(TaskError):  # A ZIP nearby that cannot be read is none of our business.
                if 2 * self._count(place, probes) >= len(probes):
                    ranks[place] = (self._count(place, names), task in place.parts, -depth)
        best = max(ranks.values(), default=None)
        piles = sorted(place for place, rank in ranks.items() if rank == best) or [home]
        if piles[1:] and len({self._digests(pile, names) for pile in piles}) > 1:
            raise TaskError(
                f"the names in {self._table} fit the images of several folders ({some(piles)}): save the table in the"
                " right one, or name it in a column called folder"
            )
        return piles[0]

    @cached_property
    def _places(self) -> dict[Path, int]:
        """The folders and then the ZIPs under the table's folder and under the working folder, with their depth."""
        folders, zips = dict[Path, int](), dict[Path, int]()
        for folder, depth, names in _walk([self._table.parent, Path()], lambda _: True):
            folders[folder] = depth
            zips |= {folder / name: depth + 1 for name in names if name.lower().endswith(".zip")}
        return folders | zips

    def _count(self, pile: Path, names: Sequence[str]) -> int:
        return sum(self.file(name, pile) is not None for name in names)

    def _digests(self, pile: Path, names: Sequence[str]) -> tuple[bytes | None, ...]:
        return tuple(file.digest() if (file := self.file(name, pile, name)) else None for name in names)

    def _images_in(self, pile: Path) -> dict[str, Source]:
        if not is_named_zip(pile):
            return {image.name: image for image in list_folder(pile, SUPPORT).images}
        archive = open_zip(pile, str(pile), self._settings)
        return {image.name: image for image in list_zip(archive, str(pile), SUPPORT, Keep.OTHER_MEDIA).images}


def _walk(tops: list[Path], enters: Callable[[str], bool]) -> Iterator[tuple[Path, int, list[str]]]:
    """Each folder with its depth and its files, the nearest first. `enters` chooses among those right below the top."""
    waiting, seen, budget = deque((top, 0) for top in tops), set(), MAX_ENTRIES
    while waiting:
        folder, depth = waiting.popleft()
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            _, inner, files = next(os.walk(folder), ("", [], [])) if budget > 0 or depth < 2 else ("", [], [])
            budget -= len(inner) + len(files)
            yield folder, depth, sorted(name for name in files if not is_clutter(name))
            entered = (name for name in sorted(inner) if not is_clutter(name) and (depth or enters(name)))
            waiting.extend((folder / name, depth + 1) for name in entered if depth < MAX_DEPTH)
