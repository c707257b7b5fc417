"""Pieces of messages."""

import unicodedata
from collections.abc import Collection
from itertools import islice

DIRECTION_OVERRIDES = frozenset(map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Collection[object], most: int = 10) -> str:
    """The first few, and how many more there are."""
    return ", ".join(map(str, islice(names, most))) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: object) -> str:
    """One line that a terminal shows and does not obey."""
    return "".join(ascii(letter)[1:-1] if _is_control(letter) else letter for letter in str(text))


def _is_control(letter: str) -> bool:
    return unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") or letter in DIRECTION_OVERRIDES
