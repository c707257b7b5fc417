"""Which of a data set's own files each row of its table means."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from handful.errors import TaskError
from handful.inputs.folder_names import is_held_out
from handful.inputs.formats import IMAGE_SUFFIXES
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.tables import Record
from handful.inputs.source import Source
from handful.wording import some

MAX_TAIL_DEPTH = 4


class FileIndex:
    """Files by their path, which may lack the ending or the folders at its start. It never looks at the disk."""

    def __init__(self, files: Iterable[Source], wrapper: str = "") -> None:
        self._wrapper = wrapper
        self._whole: dict[str, list[Source]] = defaultdict(list)
        self._tails: dict[str, list[Source]] = defaultdict(list)
        for file in files:
            path = self._key(file.name)
            stem, ending = posixpath.splitext(path)
            for key in [path, stem] if ending.lower() in IMAGE_SUFFIXES else [path]:
                self._whole[key].append(file)
                parts = key.split("/")
                for depth in range(1, min(len(parts), MAX_TAIL_DEPTH + 1)):
                    self._tails["/".join(parts[-depth:])].append(file)

    def at(self, folder: str, path: str) -> list[Source]:
        return self._whole.get(self._key(posixpath.join(folder, path)), [])

    def anywhere(self, path: str) -> list[Source]:
        return self._tails.get(unicodedata.normalize("NFC", path), [])

    def _key(self, path: str) -> str:
        return unicodedata.normalize("NFC", posixpath.normpath(f"/top/{self._wrapper}/{path}"))


def with_images(records: Sequence[Record], index: FileIndex, table: str) -> list[Entry]:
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
        if len(files) > 1:  # Kaggle's train and test folders may count from 1 alike.
            files = [file for file in files if _is_held_out(file.name) == is_held_out(table)] or files
        if len(files) > 1:
            raise TaskError(
                f"{record.where}: {record.path} may be any of {some([file.name for file in files], 3)}; write its"
                " whole path"
            )
        entries.append(record.entry(files[0] if files else None))
    return entries


def _is_held_out(path: str) -> bool:
    return is_held_out(posixpath.dirname(path))
