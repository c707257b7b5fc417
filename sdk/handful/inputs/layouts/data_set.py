"""What every layout comes down to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
    paths: tuple[str, ...] = ()
    """Where a row says that its file is, from the table's folder. A second leaves out a column of folders."""
    text: str = ""
    """The cell of a column called text. A row may have that and no image."""


@dataclass
class DataSet:
    name: str
    entries: list[Entry]
    empty_classes: dict[str, str] = field(default_factory=dict)
    """Class folders without an image, each with what it holds instead."""
    table: Path | None = None
    """The file, if it was given alone. Its images may then lie elsewhere."""
    words: list[Entry] = field(default_factory=list)
    """The rows whose text describes their class."""
    classes: list[Label | None] = field(default_factory=list)
    """In the order in which a table first names them, in either kind of row."""
