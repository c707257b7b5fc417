"""Labelled sets as piles to label, and projects over them that embed nothing."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import handful
from handful.inputs import Source
from handful.project.checked_database import CheckedDatabase
from handful.project.store import FeatureStore

SHARE_OF_SET = 0.8
RARE_SHARE = 0.02


@dataclass(frozen=True)
class Pile:
    features: handful.Features
    truth: np.ndarray
    """Class numbers."""

    def __len__(self) -> int:
        return len(self.truth)

    def part(self, rows: np.ndarray | slice) -> "Pile":
        return Pile(self.features[rows], self.truth[rows])

    def sample(self, seed: int) -> "Pile":
        """Most of it, shuffled, so that runs differ and no order gives the classes away."""
        return self.part(np.random.default_rng(seed).permutation(len(self))[: int(SHARE_OF_SET * len(self))])

    def with_rare_class(self, seed: int) -> tuple["Pile", int]:
        """One class is cut down to 2% of the pile."""
        random = np.random.default_rng(seed)
        pile = self.part(random.permutation(len(self)))
        rare = random.choice(np.unique(pile.truth))
        is_rare = pile.truth == rare
        kept = round((~is_rare).sum() * RARE_SHARE / (1 - RARE_SHARE))
        return pile.part(~is_rare | (is_rare.cumsum() <= kept)), rare


def read_pile(folder: Path, model: handful.Model, work: Path) -> Pile:
    if not (path := work / f"{folder.name}-{model.name}.features").exists():
        model.embed(folder).save(path)
    features = handful.Features.load(path)
    return Pile(features, np.unique([name.split("/")[0] for name in features.names], return_inverse=True)[1])


@contextmanager
def project_over(pile: Pile, model: handful.Model) -> Iterator[handful.Project]:
    with TemporaryDirectory() as folder:
        write_project(Path(folder), np.asarray(pile.features), model)
        with handful.Project(Path(folder, "project"), Path(folder, "photos"), model) as project:
            yield project


def write_project(folder: Path, rows: Iterable[np.ndarray], model: handful.Model) -> None:
    """`photos` gets a stand-in file for each row, and `project` gets the rows as those files' features."""

    def stand_ins() -> Iterator[tuple[bytes, np.ndarray]]:
        for number, row in enumerate(rows):
            (path := folder / "photos" / name_of(number)).write_text(path.name)
            yield Source(path.name, path).digest(), row

    (folder / "photos").mkdir(parents=True)
    CheckedDatabase(folder / "project").close()
    store, pairs = FeatureStore(folder / "project", model.pipeline.embedder_record()), stand_ins()
    with closing(store.database):
        while chunk := dict(islice(pairs, 1000)):
            store.add(chunk)


def name_of(row: int) -> str:
    return f"{row:06}.jpg"


def rows_of(names: Iterable[str]) -> np.ndarray:
    return np.array([int(name.removesuffix(".jpg")) for name in names], int)
