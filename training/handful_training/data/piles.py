"""Seven kinds of seeded task, shaped like people's piles. Published figures depend on the order of the draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from handful_training.data.episodes import Episode, Rows

TASKS = 20
MIN_CLASSES, MIN_IMAGES = 5, 25
SHIFTED_IMAGES, CLIPS, FRAMES = 20, 2, 12
"""For each class: its images from another camera, its clips, and the frames of a clip."""

File = TypeVar("File")
Change = Literal["none", "shifted", "frame"]
Parts = tuple[list[Rows], list[Rows]]
"""The examples and the targets of each class."""


class Picture(NamedTuple, Generic[File]):
    file: File
    change: Change
    label: int
    original: int
    """The row of the unchanged image."""


@dataclass(frozen=True)
class PileSet(Generic[File]):
    """Every image that the tasks of one set use."""

    pictures: list[Picture[File]]

    @staticmethod
    def read(folder: Path) -> "PileSet[Path]":
        return PileSet.of([sorted(each.iterdir()) for each in sorted(folder.iterdir()) if each.is_dir()])

    @classmethod
    def of(cls, classes: Sequence[Sequence[File]]) -> "PileSet[File]":
        files = [(file, label) for label, members in enumerate(classes) for file in members]
        plain = [Picture(file, "none", label, row) for row, (file, label) in enumerate(files)]
        changed: list[Picture[File]] = []
        for label in range(len(classes)):
            members = [each for each in plain if each.label == label]
            changed += [each._replace(change="shifted") for each in members[-SHIFTED_IMAGES:]]
            changed += [each._replace(change="frame") for each in members[-CLIPS:] for _ in range(FRAMES)]
        return cls(plain + changed)

    def image(self: "PileSet[Path]", row: int) -> Image.Image:
        with Image.open(self.pictures[row].file) as file:
            return self.as_changed(row, file.convert("RGB"))

    def as_changed(self, row: int, image: Image.Image) -> Image.Image:
        """The picture of this row, from the image in its file."""
        match self.pictures[row].change:
            case "shifted":
                paler_and_darker = ImageEnhance.Brightness(ImageEnhance.Color(image).enhance(0.3)).enhance(0.75)
                return paler_and_darker.filter(ImageFilter.GaussianBlur(max(image.size) / 150))
            case "frame":
                left, top, right, bottom = np.random.default_rng(row).uniform(0, 0.05, 4) * np.tile(image.size, 2)
                return image.crop((left, top, image.width - right, image.height - bottom))
        return image

    def rows(self, label: int, change: Change = "none") -> Rows:
        return np.flatnonzero([each.label == label and each.change == change for each in self.pictures])

    @property
    def classes(self) -> list[Rows]:
        return [self.rows(label) for label in range(self.pictures[-1].label + 1)]

    def changed(self, members: Rows, change: Change) -> Rows:
        return self.rows(self.pictures[members[0]].label, change)

    def two_others(self, members: Rows, pile: Rows) -> Rows:
        """Examples that the pile has no changed copy of."""
        return members[~np.isin(members, [self.pictures[row].original for row in pile])][:2]

    def tasks(self, kind: str, count: int = TASKS, seed: int = 0) -> Iterator[Episode]:
        rng, classes = np.random.default_rng(seed), self.classes
        for _ in range(count):
            shuffled = [rng.permutation(classes[number]) for number in rng.permutation(len(classes))]
            yield Episode.of(*KINDS[kind](self, shuffled, rng), rng)


def needle(_: PileSet, classes: list[Rows], rng: np.random.Generator) -> Parts:
    """Two rare classes of 1 and 3 examples, among "everything else" with 20."""
    rarest, rare, *others = classes
    rest = rng.permutation(np.concatenate(others))
    return [rarest[:1], rare[:3], rest[:20]], [rarest[1:6], rare[3:13], rest[20:400]]


def sampled(_: PileSet, classes: list[Rows], rng: np.random.Generator) -> Parts:
    """A long tail. One image of each class is labelled, and a fifth of the rest."""
    tail = [rows[: max(3, round(len(rows) / (rank + 1)))] for rank, rows in enumerate(classes)]
    return _cut(tail, [1 + rng.binomial(len(rows) - 2, 0.2) for rows in tail])


def coarse(_: PileSet, classes: list[Rows], rng: np.random.Generator) -> Parts:
    """Two classes of several looks, with 10 examples each."""
    return _cut([rng.permutation(np.concatenate(half))[:150] for half in (classes[::2], classes[1::2])], [10, 10])


def clips(images: PileSet, classes: list[Rows], _: np.random.Generator) -> Parts:
    """Five classes of 2 examples. The pile is runs of like frames, from three of them."""
    frames = [images.changed(rows, "frame") for rows in classes[:5]]
    return list(map(images.two_others, classes, frames)), frames[:3]


def shifted(images: PileSet, classes: list[Rows], rng: np.random.Generator) -> Parts:
    """Five classes of 2 examples. The pile is from another camera."""
    piles = [
        rng.permutation(images.changed(rows, "shifted"))[: rng.integers(5, SHIFTED_IMAGES)] for rows in classes[:5]
    ]
    return list(map(images.two_others, classes, piles)), piles


def plenty(_: PileSet, classes: list[Rows], __: np.random.Generator) -> Parts:
    """Every class, with 20 examples."""
    return _cut(classes, [20] * len(classes))


def alone(_: PileSet, classes: list[Rows], rng: np.random.Generator) -> Parts:
    """Every class, with 1 or 2 examples. Each target is labelled by itself."""
    shots = int(rng.integers(1, 3))
    return _cut([rows[: shots + 10] for rows in classes], [shots] * len(classes))


KINDS: dict[str, Callable[[PileSet, list[Rows], np.random.Generator], Parts]] = {
    kind.__name__: kind for kind in (needle, sampled, coarse, clips, shifted, plenty, alone)
}


def _cut(classes: list[Rows], shots: list[int]) -> Parts:
    pairs = list(zip(classes, shots, strict=True))
    return [rows[:count] for rows, count in pairs], [rows[count:] for rows, count in pairs]
