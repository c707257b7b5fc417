"""Which of a data set's own files each row of its table means."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.images.formats import IMAGE_SUFFIXES
from handful.inputs.folder_names import is_held_out
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.tables import TableRecord
from handful.inputs.source import Source

MAX_TAIL_DEPTH = 4
MAX_NAMESAKES = 10


class FileIndex:
    """Files by their path, which may lack the ending or the folders at its start. `others` need their folders."""

    def __init__(self, images: Sequence[Source], others: Sequence[Source] = (), wrapper: str = "") -> None:
        self._wrapper = wrapper
        self._whole: dict[str, list[Source]] = defaultdict(list)
        self._tails: dict[str, list[Source]] = defaultdict(list)
        for number, file in enumerate([*images, *others]):
            path = self._key(file.name)
            stem, ending = posixpath.splitext(path)
            for key in [path, stem] if ending.lower() in IMAGE_SUFFIXES else [path]:
                self._whole[key].append(file)
                parts = key.split("/")
                for depth in range(1, min(len(parts), MAX_TAIL_DEPTH + 1) if number < len(images) else 0):
                    self._tails["/".join(parts[-depth:])].append(file)

    def at(self, folder: str, path: str) -> list[Source]:
        return self._whole.get(self._key(posixpath.join(folder, path)), [])

    def anywhere(self, path: str) -> list[Source]:
        return self._tails.get(unicodedata.normalize("NFC", path), [])

    def _key(self, path: str) -> str:
        return unicodedata.normalize("NFC", posixpath.normpath(f"/top/{self._wrapper}/{path}"))


def with_images(records: Sequence[TableRecord], index: FileIndex, table: str) -> list[Entry]:
    """Paths start from the table's folder. Only if none does, they start from wherever their files are."""
    home = posixpath.dirname(table)
    paths = [record.path for record in records]
    found = [index.at(home, path) for path in paths]
    if not any(found):
        bare = [record.bare_path for record in records]
        if bare != paths and len(set(bare)) == len(set(paths)):
            found = [index.at(home, path) for path in bare]
    if not any(found):
        found = [index.anywhere(path) for path in paths]
    entries = []
    for record, files in zip(records, found, strict=True):
        if 1 < len(files) <= MAX_NAMESAKES:
            best = max(_nearness(file.name, table) for file in files)
            files = [file for file in files if _nearness(file.name, table) == best]
        if len(files) > 1:
            raise TaskError(
                f"{record.where}: {record.path} may be any of {some([file.name for file in files], 3)}; write its"
                " whole path"
            )
        entries.append(record.entry(files[0] if files else None))
    return entries


def _nearness(image: str, table: str) -> tuple[bool, ...]:
    """Each split may count its images from 1: `val.csv` means `val/`, and `labels.csv` means `train/`."""
    home, folder = posixpath.dirname(table), posixpath.dirname(image)
    is_named_alike = PurePosixPath(table).stem.partition("_")[0] in re.split("[/_]", folder)
    return image.startswith(f"{home}/"), is_named_alike, is_held_out(folder) == is_held_out(table)
