"""An image of a task, which may bring its features or be nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from handful.features.rows import FeatureRow
from handful.images.source import ImageSource

SUPPORT = "support image"
TARGET = "target"
QUERY = "query image"


@dataclass(frozen=True, eq=False, slots=True)
class Source(ImageSource):
    features: FeatureRow | None = field(default=None, repr=False)
    """Those that came with it, from Features or a classifier file."""


@dataclass(frozen=True, eq=False)
class Stored:
    """An image that stays in its data set until it is decoded."""

    place: Path | Callable[[], object]
    name: str | None = None
