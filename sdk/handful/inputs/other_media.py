"""Picture-like files that handful cannot read."""

from pathlib import PurePosixPath

from handful.inputs.source import Source

KINDS = dict.fromkeys([".mp4", ".mov", ".avi", ".mkv"], "a video") | dict.fromkeys(
    [".cr2", ".cr3", ".nef", ".arw", ".dng"], "a camera RAW file"
)


def unreadable_kind(source: Source) -> str | None:
    return KINDS.get(PurePosixPath(source.name).suffix.lower())
