"""Opening a stranger's ZIP. Nothing is unpacked to disk."""

import io
import re
import zipfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from handful.core.errors import HandfulError, SettingsError, TaskError
from handful.core.files import starts_with
from handful.core.settings import Settings

SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
ZIP_START = re.compile(b"|".join(SIGNATURES))
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
ENCRYPTED_FLAG = 0x1
# The other methods are unpacked with no bound on memory.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
TYPICAL_ENTRY_BYTES = 200
ENCODING_ADVICE = (
    "unpack it and pass the folder, or set HANDFUL_ZIP_ENCODING to the code page of the computer that made it, such as"
    " cp850 (Western European), cp932 (Japanese), gbk or big5 (Chinese), cp949 (Korean) or cp866 (Russian)"
)


@dataclass(frozen=True, eq=False)
class Member:
    """Opens one file of a ZIP."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def __call__(self) -> IO[bytes]:
        return self.archive.open(self.info)


def file_size(content: object) -> int | None:
    """Of a source's file, if that is known without reading it."""
    if isinstance(content, Path):
        with suppress(OSError, ValueError):
            return content.stat().st_size
    return content.info.file_size if isinstance(content, Member) else len(content) if type(content) is bytes else None


def is_packed(path: Path) -> bool:
    """A ZIP or a classifier file, whole or not. A spreadsheet is a ZIP too, and is not meant as one."""
    ending = path.suffix.lower()
    return ending in (".zip", ".handful") or (ending not in SPREADSHEETS and starts_with(path, ZIP_START))


def is_named_zip(path: Path) -> bool:
    """Among targets the ending decides, since a spreadsheet or a document is a ZIP too."""
    return path.suffix.lower() == ".zip"


def open_zip(file: Path | IO[bytes], name: str, settings: Settings) -> zipfile.ZipFile:
    """Check the limits, and open it. It closes when the last source that reads from it is gone."""
    encoding = settings.zip_encoding or "utf-8"  # macOS and Linux write UTF-8 without saying so.
    try:
        with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
            packed = _check_index(stream, name, settings)
        archive = zipfile.ZipFile(file, metadata_encoding=encoding)
    except HandfulError:
        raise
    except UnicodeError as error:
        raise TaskError(f"the names in {name} are not in the encoding {encoding}: {ENCODING_ADVICE}") from error
    except LookupError as error:
        raise SettingsError(f"HANDFUL_ZIP_ENCODING={encoding} is not an encoding: name one such as cp932") from error
    except Exception as error:  # zipfile lets struct and OS errors through.
        raise TaskError(f"{name} is not a ZIP, or is damaged or cut short: make or copy it again") from error

    members = archive.infolist()
    settings.enforce("max_zip_files", len(members), f"{name} holds {len(members):,} files")
    growth = (sum(member.file_size for member in members) - packed) >> 20
    settings.enforce("max_zip_growth_mib", growth, f"{name} grows by {growth:,} MiB when unpacked")
    if any(member.flag_bits & ENCRYPTED_FLAG for member in members):
        raise TaskError(f"{name} needs a password: unpack it and pass the folder")
    if any(member.compress_type not in METHODS for member in members):
        raise TaskError(f"{name} is compressed by another method than deflate: unpack it and pass the folder")
    return archive


def _check_index(stream: IO[bytes], name: str, settings: Settings) -> int:
    """Refuse a huge index before zipfile builds an object for each entry. Returns the size of the file."""
    end_record = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    entries = end_record[zipfile._ECD_SIZE] // TYPICAL_ENTRY_BYTES  # type: ignore[attr-defined]
    settings.enforce("max_zip_files", entries, f"{name} holds too many files")
    return stream.seek(0, io.SEEK_END)
