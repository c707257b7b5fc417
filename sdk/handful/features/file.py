"""The features file: a NumPy `.npy` array, then a seal for each row, then a JSON index that ends in a checksum."""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, TypeAlias
from weakref import WeakSet

from numpy.lib import format as npy
from pydantic import BaseModel, StrictStr

from handful.core.errors import HandfulError, TaskError
from handful.core.files import expand_home, saving, starts_with
from handful.features.mapped import SEAL_BYTES, FileRow, RowFile, StreamedRowFile, damaged, seal
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow

FORMAT_VERSION = 1
HEADER_BYTES = 128
# NumPy reads its header as Python, so a comment there is ours to use.
MARK = "# handful features"
SIGNATURE = re.compile(rb"\x93NUMPY.*" + MARK.encode() + rb" (?P<version>\d+)", re.DOTALL)
CHECKSUM_KEY = b', "crc32": '
REPLACES_OPEN_FILES = os.name != "nt"

_open_files: WeakSet[RowFile] = WeakSet()

Admit: TypeAlias = Callable[[int, int], None]
"""Told the number of rows and the bytes of the index before either is read. It raises to refuse them."""


class FeaturesIndex(BaseModel, extra="forbid"):
    embedder: EmbedderRecord
    names: list[StrictStr]
    errors: dict[str, str]
    crc32: int | None = None
    """Of all that comes before it but the rows, which have their seals. Early files have none."""


def is_features_file(path: Path) -> bool:
    return starts_with(path, SIGNATURE)


def starts_features(start: bytes) -> bool:
    return bool(SIGNATURE.match(start[:HEADER_BYTES]))


def save_rows(
    path: str | os.PathLike[str],
    embedder: EmbedderRecord,
    rows: Iterable[tuple[str, FeatureRow]],
    errors: Mapping[str, str],
) -> None:
    """Whole or not at all. The path is checked before the first row is asked for."""
    with saving(path, "a features file", SIGNATURE) as draft, draft.open("wb") as file:
        write_rows(file, embedder, rows, errors)
        if not REPLACES_OPEN_FILES:
            _let_go_of(expand_home(Path(path)))


def _let_go_of(path: Path) -> None:
    """Windows does not replace a file that Features in this process still read."""
    for rows in list(_open_files) if path.exists() else ():
        if os.path.samestat(os.fstat(rows.file.fileno()), path.stat()):
            rows.move_to_copy()


def write_rows(
    file: IO[bytes], embedder: EmbedderRecord, rows: Iterable[tuple[str, FeatureRow]], errors: Mapping[str, str]
) -> None:
    """`errors` is read after the last row, so it may grow while they are made."""
    names, seals = [], bytearray()
    file.seek(HEADER_BYTES)
    for name, row in rows:
        values = row.values().astype(FEATURE_TYPE, copy=False)
        file.write(values.tobytes())
        names.append(name)
        seals += seal(values, row.digest())
    index = json.dumps({"embedder": embedder.model_dump(), "names": names, "errors": dict(errors)}).encode()

    layout = {"descr": FEATURE_TYPE.str, "fortran_order": False, "shape": (len(names), embedder.width)}
    text = f"{layout} {MARK} {FORMAT_VERSION}".ljust(HEADER_BYTES - npy.MAGIC_LEN - 3) + "\n"
    header = npy.magic(1, 0) + len(text).to_bytes(2, "little") + text.encode()
    file.write(_with_checksum(header, bytes(seals) + index.removesuffix(b"}")))
    file.seek(0)
    file.write(header)


def _with_checksum(header: bytes, tail: bytes) -> bytes:
    """`tail` is the seals and the index up to its closing brace."""
    return tail + CHECKSUM_KEY + b"%d}" % zlib.crc32(tail, zlib.crc32(header))


def open_rows(
    file: IO[bytes], name: str, *, streamed: bool = False, admit: Admit | None = None
) -> tuple[FeaturesIndex, list[FeatureRow]]:
    """Read the index alone. `file` now belongs to the rows. Unless `streamed`, it is a real one, which is mapped."""
    try:
        index, seals = _read_index(file, name, admit)
    except BaseException:
        file.close()
        raise
    kind = StreamedRowFile if streamed else RowFile
    rows = kind(file, name, HEADER_BYTES, (index.embedder.width,), FEATURE_TYPE, index.embedder)
    rows.seals += seals
    if not streamed:
        _open_files.add(rows)
    return index, [FileRow(rows, number) for number in range(len(index.names))]


def _read_index(file: IO[bytes], name: str, admit: Admit | None) -> tuple[FeaturesIndex, bytes]:
    file.seek(0)
    if not (start := SIGNATURE.match(header := file.read(HEADER_BYTES))):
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
        if dtype != FEATURE_TYPE or count < 0 or not HEADER_BYTES <= end_of_rows <= size:
            raise damaged(name)
        if admit:
            admit(count, size - end_of_rows)
        file.seek(end_of_rows)
        tail = file.read()
        index = FeaturesIndex.model_validate(json.loads(tail[count * SEAL_BYTES :]))
    except (HandfulError, MemoryError):
        raise
    except Exception as error:  # Whichever of NumPy, json and pydantic meets the damage first.
        raise damaged(name) from error
    if (len(index.names), index.embedder.width) != (count, width):
        raise damaged(name)
    if index.crc32 is not None and tail != _with_checksum(header, tail.rpartition(CHECKSUM_KEY)[0]):
        raise damaged(name)
    return index, tail[: count * SEAL_BYTES]
