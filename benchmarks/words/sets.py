"""A set of class folders, with the words for its classes."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import handful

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
        if not (path := work / model.name / f"{folder.name}.features").exists():
            model.embed(folder).save(path)
        features, entry = handful.Features.load(path), NAMES[folder.name]
        folders, truth = np.unique([name.split("/")[0] for name in features.names], return_inverse=True)
        words = [entry.get("names", {}).get(each) or _as_words(each) for each in folders]
        return cls(folder.name, features, truth, words, entry["prompt"], not entry.get("specialist"))

    @property
    def classes(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.truth == number) for number in range(len(self.words))]


def _as_words(folder: str) -> str:
    return re.sub(r"^\d+\.", "", folder).replace("_", " ").lower()
