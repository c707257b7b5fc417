"""The names in a ZIP. Windows writes them in the code page of its language, and does not say which."""

import re
import struct
import zlib
from collections.abc import Sequence
from zipfile import ZipInfo

from handful.errors import SettingsError, TaskError

UTF8_FLAG = 0x800
UNICODE_PATH_FIELD = 0x7075
# What the format prescribes, and what zipfile has read. It gives each byte a letter, so no name is lost.
DOS = "cp437"
DOS_WORD = re.compile("[A-Za-zÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜáíóúñÑß]+")
DOS_SIGNS = frozenset("¢£¥ªº¿½¼¡«»µ±°·²")
ENCODING_ADVICE = (
    "set HANDFUL_ZIP_ENCODING to the code page of the computer that made it, such as cp932 (Japanese), gbk or big5"
    " (Chinese), cp949 (Korean), cp866 (Russian) or cp850 (Western European), or unpack it there"
)


def restore_names(members: Sequence[ZipInfo], archive: str, encoding: str) -> bool:
    """Give each member its true name, with `/` between folders. False if the encoding is not known."""
    unmarked = {}
    for member in members:
        if not member.flag_bits & UTF8_FLAG and not member.orig_filename.isascii():
            raw = member.orig_filename.encode(DOS)
            if (name := _unicode_path(member.extra, raw)) is None:
                unmarked[member] = raw
            else:
                member.filename = name
    try:
        names = [raw.decode(encoding or "utf-8") for raw in unmarked.values()]  # macOS and Linux write UTF-8.
    except LookupError as error:
        raise SettingsError(f"HANDFUL_ZIP_ENCODING={encoding} is not an encoding: name one such as cp932") from error
    except UnicodeError as error:
        if encoding:
            raise TaskError(f"the names in {archive} are not in the encoding {encoding}: {ENCODING_ADVICE}") from error
        # In East Asian code pages, a backslash may be the second half of a letter.
        separator = r"(?<![^ -~])\\" if any("/" in member.orig_filename for member in members) else r"\\"
        for member in members:
            member.filename = re.sub(separator, "/", member.orig_filename if member in unmarked else member.filename)
        return False
    for member, name in zip(unmarked, names, strict=True):
        member.filename = name
    for member in members:
        member.filename = member.filename.replace("\\", "/")
    return True


def is_garbled(name: str) -> bool:
    """Whether a name that was read in the DOS code page is nothing that a person would type in it."""
    if "\\" in name or any(not sign.isascii() and sign not in DOS_SIGNS for sign in DOS_WORD.sub("", name)):
        return True
    return not all(word.isascii() or _is_word(word) for word in DOS_WORD.findall(name))


def _is_word(letters: str) -> bool:
    accents = sum(not letter.isascii() for letter in letters)
    has_one_case = letters[1:].islower() or letters.isupper() or len(letters) > 3 * accents
    return len(letters) == 1 or (accents < len(letters) and has_one_case)


def _unicode_path(extra: bytes, raw: bytes) -> str | None:
    """The name in UTF-8 that Info-ZIP, WinZip and WinRAR add. Its checksum tells if the member was renamed since."""
    start = b"\1" + struct.pack("<I", zlib.crc32(raw))
    while len(extra) >= 4:
        field, size = struct.unpack_from("<HH", extra)
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        if field == UNICODE_PATH_FIELD and data.startswith(start):
            return (data.removeprefix(start) or raw).decode(errors="backslashreplace")
    return None
