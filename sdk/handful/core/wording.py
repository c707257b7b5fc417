"""Pieces of messages."""

import re
from collections.abc import Collection
from itertools import islice

# Control characters, lone surrogates, line and paragraph separators, and overrides of the text's direction.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ss') else 's'}"


def some(names: Collection[object], most: int = 10) -> str:
    """The first few, and how many more there are."""
    return ", ".join(map(str, islice(names, most))) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: object) -> str:
    """One line that a terminal shows and does not obey."""
    return UNPRINTABLE.sub(lambda letter: ascii(letter[0])[1:-1], str(text))
