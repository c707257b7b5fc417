"""A set of class folders, with the words for its classes."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import handful
from handful.features.rows import HeldRow
from handful.inputs import list_classes

NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text())


@dataclass(frozen=True)
class NamedSet:
    name: str
    features: handful.Features
    truth: np.ndarray
    """Class numbers."""
    words: list[str]
    prompt: str
    is_ordinary: bool

    @classmethod
    def read(cls, folder: Path, model: handful.Model, work: Path) -> "NamedSet":
        entry = NAMES[folder.name]
        if not (path := work / f"{folder.name}-{model.name}.features").exists():
            work.mkdir(parents=True, exist_ok=True)
            model.embed([file for each in list_classes(folder).values() for file in each[: entry.get("images")]]).save(
                path
            )
        stored = handful.Features.load(path)
        features = handful.Features(
            stored.record, stored.names, [HeldRow(row.values(), stored.record) for row in stored.rows]
        )
        folders, truth = np.unique([name.split("/")[0] for name in features.names], return_inverse=True)
        words = [entry.get("names", {}).get(each) or _as_words(each) for each in folders]
        return cls(folder.name, features, truth, words, entry["prompt"], not entry.get("specialist"))

    def texts(self, classes: Iterable[int], prompt: str = "{}") -> list[handful.Text]:
        return [handful.Text(prompt.format(self.words[number])) for number in classes]


def _as_words(folder: str) -> str:
    return re.sub(r"^\d+\.", "", folder).replace("_", " ").lower()
