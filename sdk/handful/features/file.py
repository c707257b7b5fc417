"""The features file: a NumPy `.npy` array, then a seal for each row, then a JSON index."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from numpy.lib import format as npy
from pydantic import BaseModel, StrictStr

from handful.errors import HandfulError, TaskError
from handful.features.mapped import SEAL_BYTES, FileRow, RowFile, damaged, seal
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, Row
from handful.files import saving, starts_with

FORMAT_VERSION = 1
HEADER_BYTES = 128
# NumPy reads its header as Python, so a comment there is ours to use.
MARK = "# handful features"
SIGNATURE = re.compile(rb"\x93NUMPY.*" + MARK.encode() + rb" (?P<version>\d+)", re.DOTALL)


class Index(BaseModel):
    embedder: EmbedderRecord
    names: list[StrictStr]
    errors: dict[str, str]


def is_features_file(path: Path) -> bool:
    return starts_with(path, SIGNATURE)


def save_rows(
    path: str | os.PathLike[str], embedder: EmbedderRecord, rows: Iterable[tuple[str, Row]], errors: Mapping[str, str]
) -> None:
    """Whole or not at all. The path is checked before the first row is asked for."""
    with saving(path, "a features file", SIGNATURE) as draft, draft.open("wb") as file:
        write_rows(file, embedder, rows, errors)


def write_rows(
    file: IO[bytes], embedder: EmbedderRecord, rows: Iterable[tuple[str, Row]], errors: Mapping[str, str]
) -> None:
    """`errors` is read after the last row, so it may grow while they are made."""
    names, seals = [], bytearray()
    file.seek(HEADER_BYTES)
    for name, row in rows:
        values = row.values().astype(FEATURE_TYPE, copy=False)
        file.write(values.tobytes())
        names.append(name)
        seals += seal(values, row.digest())
    file.write(seals)
    file.write(json.dumps({"embedder": embedder.model_dump(), "names": names, "errors": dict(errors)}).encode())

    layout = {"descr": FEATURE_TYPE.str, "fortran_order": False, "shape": (len(names), embedder.width)}
    text = f"{layout} {MARK} {FORMAT_VERSION}".ljust(HEADER_BYTES - npy.MAGIC_LEN - 3) + "\n"
    file.seek(0)
    file.write(npy.magic(1, 0) + len(text).to_bytes(2, "little") + text.encode())


def open_rows(file: IO[bytes], name: str) -> tuple[Index, list[Row]]:
    """Read the index alone. `file` is a real one, and now belongs to the rows, which read from it."""
    try:
        index, seals = _read_index(file, name)
    except BaseException:
        file.close()
        raise
    rows = RowFile(file, name, HEADER_BYTES, (index.embedder.width,), FEATURE_TYPE, index.embedder)
    rows.seals += seals
    return index, [FileRow(rows, number) for number in range(len(index.names))]


def _read_index(file: IO[bytes], name: str) -> tuple[Index, bytes]:
    file.seek(0)
    if not (start := SIGNATURE.match(file.read(HEADER_BYTES))):
        raise TaskError(f"{name} is not a features file: make one with `handful embed` or Features.save")
    if (version := int(start["version"])) > FORMAT_VERSION:
        raise TaskError(
            f"{name} holds features of format version {version}, and this handful reads up to {FORMAT_VERSION}:"
            " upgrade handful"
        )
    try:
        size = file.seek(0, os.SEEK_END)
        file.seek(npy.MAGIC_LEN)
        (count, width), _, dtype = npy.read_array_header_1_0(file)
        end_of_rows = HEADER_BYTES + count * width * FEATURE_TYPE.itemsize
        if dtype != FEATURE_TYPE or not HEADER_BYTES <= end_of_rows <= size:
            raise damaged(name)
        file.seek(end_of_rows)
        seals = file.read(count * SEAL_BYTES)
        index = Index.model_validate(json.load(file))
    except (HandfulError, MemoryError):
        raise
    except Exception as error:  # Whichever of NumPy, json and pydantic meets the damage first.
        raise damaged(name) from error
    if (len(index.names), index.embedder.width) != (count, width):
        raise damaged(name)
    return index, seals
