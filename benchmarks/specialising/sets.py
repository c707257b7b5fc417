"""The benchmark's sets, each as three folders of classes: `archive`, `held-out` and `new`."""

import shutil
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.default_model.download import SetSource, download
from benchmarks.default_model.sets import SOURCES

NEW_CLASSES, NEW_IMAGES, FEWEST_IMAGES = 10, 30, 10


@dataclass(frozen=True)
class Division:
    source: str | dict[str, str]
    known: int
    labels: int
    held_out: int = 0
    role: str = "test"


_TABLES = tomllib.loads(Path(__file__).with_name("sets.toml").read_text(encoding="utf-8"))
DIVISIONS = {name: Division(**table) for name, table in _TABLES.items()}


def divided(name: str, work: Path) -> Path:
    folder, draft, division = work / "specialising" / name, work / "drafts" / name, DIVISIONS[name]
    if folder.exists():
        return folder
    source = SOURCES[division.source] if isinstance(division.source, str) else SetSource(**division.source)
    wanted = division.labels + division.held_out
    shutil.rmtree(draft, ignore_errors=True)
    download(replace(source, per_class=wanted, classes=None), draft / "all", work / "clones")
    rng, enough = np.random.default_rng(0), wanted if division.held_out else 0
    classes = [sorted(each.iterdir()) for each in sorted((draft / "all").iterdir())]
    classes = [rng.permutation(classes[number]) for number in rng.permutation(len(classes))]
    classes = sorted((files for files in classes if len(files) >= FEWEST_IMAGES), key=lambda files: len(files) < enough)
    known, new = classes[: division.known], classes[division.known :][:NEW_CLASSES]
    parts = {
        "archive": [files[: division.labels] for files in known],
        "held-out": [files[division.labels :] for files in known],
        "new": [files[:NEW_IMAGES] for files in new],
    }
    for part, of_classes in parts.items():
        for file in (file for files in of_classes for file in files):
            (home := draft / part / file.parent.name).mkdir(parents=True, exist_ok=True)
            file.rename(home / file.name)
    shutil.rmtree(draft / "all")
    folder.parent.mkdir(exist_ok=True)
    return draft.rename(folder)
