"""Which of a data set's own files each row of its table means."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.images.formats import IMAGE_SUFFIXES
from handful.inputs.folder_names import is_held_out
from handful.inputs.layouts.data_set import Entry
from handful.inputs.source import Source

MAX_TAIL_DEPTH = 4
MAX_PREFIX_DEPTH = 20
MAX_NAMESAKES = 10


class FileIndex:
    """Files by their path, which may lack the ending or the folders at its start. `others` need their folders."""

    def __init__(self, images: Sequence[Source], others: Sequence[Source] = (), wrapper: str = "") -> None:
        self._wrapper = wrapper
        self._files: dict[str, list[Source]] = defaultdict(list)
        for number, file in enumerate([*images, *others]):
            stem, ending = posixpath.splitext(path := self._whole(file.name))
            for key in [path, stem] if ending.lower() in IMAGE_SUFFIXES else [path]:
                tails = key.split("/")[2:][-MAX_TAIL_DEPTH:] if number < len(images) else []
                for each in [key, *("/".join(tails[start:]) for start in range(len(tails)))]:
                    self._files[unicodedata.normalize("NFC", each)].append(file)

    def matched(self, rows: Sequence[Entry], table: str) -> list[Entry]:
        """The rows with their images, by the first reading of the paths that finds any."""
        for paths in self._readings(rows, posixpath.dirname(table)):
            if any(found := [self._files.get(unicodedata.normalize("NFC", path), []) for path in paths]):
                return [_with_file(row, files, table) for row, files in zip(rows, found, strict=True)]
        return list(rows)

    def _readings(self, rows: Sequence[Entry], home: str) -> Iterator[list[str]]:
        paths, bare = [row.paths[0] for row in rows], [row.paths[-1] for row in rows]
        yield [self._whole(home, path) for path in paths]
        if len(set(bare)) == len(set(paths)):  # A column of folders may be only a remark.
            yield [self._whole(home, path) for path in bare]
        yield [path.removeprefix("/") for path in paths]
        # From wherever the table was written. `B/1.jpg` is never cut down to `1.jpg`, which may be another camera's.
        shared = posixpath.commonprefix([path.split("/")[:-1] for path in paths if path])
        kept = 0 if shared and re.fullmatch(r"|~|\w+:", shared[0]) else 1
        for depth in range(1, min(len(shared), MAX_PREFIX_DEPTH) + 1):
            rests = (path.split("/")[depth:] for path in paths)
            yield [self._whole(home, *rest) if len(rest) > kept else "" for rest in rests]

    def _whole(self, *parts: str) -> str:
        return posixpath.normpath(f"/top/{self._wrapper}/{posixpath.join(*parts)}")


def _with_file(row: Entry, files: list[Source], table: str) -> Entry:
    if 1 < len(files) <= MAX_NAMESAKES:
        best = max(_nearness(file.name, table) for file in files)
        files = [file for file in files if _nearness(file.name, table) == best]
    if row.image or not files:
        return row
    if len(files) > 1:
        names = some([file.name for file in files], 3)
        raise TaskError(f"{row.where}: {row.paths[0]} may be any of {names}; write its whole path")
    return replace(row, name=files[0].name, image=files[0])


def _nearness(image: str, table: str) -> tuple[bool, ...]:
    """Each split may count its images from 1: `val.csv` means `val/`, and `labels.csv` means `train/`."""
    home, folder = posixpath.dirname(table), posixpath.dirname(image)
    is_named_alike = PurePosixPath(table).stem.partition("_")[0] in re.split("[/_]", folder)
    return image.startswith(f"{home}/"), is_named_alike, is_held_out(folder) == is_held_out(table)
