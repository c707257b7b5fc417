"""What every layout comes down to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from handful.core.wording import counted, some
from handful.inputs.folders import Listing
from handful.inputs.labels import Label
from handful.inputs.source import Source


@dataclass(frozen=True)
class Entry:
    name: str
    """The image as the data set names it, with `/` between folders."""
    image: Source | None
    """The data set's own file. A table may come without its images."""
    label: Label | None
    """None for an empty cell, or for another tool's mark for "no label"."""
    where: str
    """For messages, such as "labels.csv, line 3"."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """Those of `source`, `check`, `name`, `task`, `folder` and `review` that the row has."""
    mark: str = ""
    """What stood in place of a label, such as NA."""


@dataclass
class DataSet:
    name: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    """What was left out, and what might have been meant otherwise."""
    empty_classes: dict[str, str] = field(default_factory=dict)
    """Class folders without an image, each with what it holds instead."""
    table: Path | None = None
    """The file, if it was given alone. Its images may then lie elsewhere."""

    @classmethod
    def of_classes(cls, listing: Listing, classes: Mapping[str, list[Source]], notes: list[str]) -> Self:
        """Images under the names of their folders, sorted. The listing's other images are counted as left out."""
        labels = sorted(classes)
        entries = [Entry(image.name, image, label, listing.name) for label in labels for image in classes[label]]
        placed = {entry.image for entry in entries}
        if classes and (outside := [image.name for image in listing.images if image not in placed]):
            count = counted(len(outside), "image")
            notes.append(f"left out {count} in {listing.name} with no class folder: {some(outside, 3)}")
        empty = {label: listing.describe_left_out(label) for label in labels if not classes[label]}
        return cls(listing.name, entries, notes, empty)
