"""Pieces of messages."""

from collections.abc import Collection
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Collection[object], most: int = 10) -> str:
    """The first few, and how many more there are."""
    return ", ".join(map(str, islice(names, most))) + (f" and {len(names) - most:,} more" if len(names) > most else "")
