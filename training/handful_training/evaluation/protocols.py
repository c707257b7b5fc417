"""Which tasks an evaluation draws from a set, and how it scores an answer."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from handful.core.settings import Settings
from handful.core.terminal import say
from handful.images import decoder
from handful.inputs import Source
from handful_training.data import piles
from handful_training.data.episodes import Episode, Mix, Rows, episodes
from handful_training.data.sets import ImageSet

MOST_PILE_CLASSES, MOST_PILE_IMAGES = 50, 60
"""Some kinds take every class and image that they are given."""
CHANGED_SIDE = 512


class Condition(NamedTuple):
    """One row of the report, for one set."""

    labels: dict[str, object]
    tasks: Iterator[Episode]
    transductive: bool = True


class Trial(NamedTuple):
    images: ImageSet
    """The tasks' rows are positions in its `images`."""
    classes: int
    conditions: list[Condition]


@dataclass(frozen=True)
class TidyProtocol:
    ways: int
    shots: tuple[int, ...]
    mixes: tuple[Mix, ...]
    targets: int
    tasks: int
    seed: int
    measure: ClassVar = "accuracy"
    remedy: ClassVar = "give other data, or fewer --ways or --shots"

    @property
    def min_classes(self) -> int:
        return self.ways

    @property
    def min_images(self) -> int:
        return max(self.shots) + 1

    @property
    def caption(self) -> str:
        return f"{self.ways} ways, {self.targets} targets, {self.tasks} tasks a row, seed {self.seed}"

    def trial(self, image_set: ImageSet, settings: Settings) -> Trial:
        sizes = {"ways": self.ways, "targets": self.targets, "count": self.tasks, "seed": self.seed}
        conditions = [
            Condition({"shots": shots, "mix": mix}, episodes(image_set.class_rows, shots, mix, **sizes))
            for shots, mix in product(self.shots, self.mixes)
        ]
        return Trial(image_set, len(image_set.classes), conditions)

    def score(self, labels: Rows, truth: Rows) -> float:
        return 100 * float(np.mean(labels == truth))


@dataclass(frozen=True)
class PileProtocol:
    tasks: int
    seed: int
    measure: ClassVar = "macro-F1"
    remedy: ClassVar = "give other data, or leave out --piles"
    min_classes: ClassVar = piles.MIN_CLASSES
    min_images: ClassVar = piles.MIN_IMAGES

    @property
    def caption(self) -> str:
        return f"Real piles, {self.tasks} tasks a row, seed {self.seed}"

    def trial(self, image_set: ImageSet, settings: Settings) -> Trial:
        classes = [images[:MOST_PILE_IMAGES] for images in islice(image_set.classes.values(), MOST_PILE_CLASSES)]
        if sum(map(len, classes)) < len(image_set.images):
            say(f"{image_set.name}: piles take up to {MOST_PILE_IMAGES} images of the first {len(classes)} classes")
        pile_set = piles.PileSet.of(classes)
        sources = [
            picture.file
            if picture.change == "none"
            else Source(f"{picture.file.name} ({picture.change})", partial(_changed_file, pile_set, row, settings))
            for row, picture in enumerate(pile_set.pictures)
        ]
        conditions = [
            Condition({"kind": kind}, pile_set.tasks(kind, self.tasks, self.seed), transductive=kind != "alone")
            for kind in piles.KINDS
        ]
        return Trial(ImageSet(image_set.name, {"": sources}), len(classes), conditions)

    def score(self, labels: Rows, truth: Rows) -> float:
        """Over the classes that the pile holds."""
        return 100 * f1_score(truth, labels, labels=np.unique(truth), average="macro")


EvaluationProtocol = TidyProtocol | PileProtocol


def _changed_file(pile_set: piles.PileSet[Source], row: int, settings: Settings) -> io.BytesIO:
    """Made whenever it is read, so that a set's changed images are never all in memory."""
    image = pile_set.as_changed(row, decoder.preview(pile_set.pictures[row].file, CHANGED_SIDE, settings))
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    file.seek(0)
    return file
