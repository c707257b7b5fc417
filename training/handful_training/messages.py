"""Pieces of what the commands say."""

from collections.abc import Sequence

from handful.core.terminal import say


def warn(message: str) -> None:
    say(f"warning: {message}")


def listing(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
