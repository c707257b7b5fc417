"""The seeded tasks of the accuracy benchmark."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.default_model.derived import Change, reshot
from handful.inputs import Source
from handful_training.data.episodes import NO_CLASS, SHOTS, WAYS, Episode, Mix, Rows, choose, deal, episodes
from handful_training.data.sets import ImageSet, find_sets

MAIN = {f"{shots}-shot {mix}": (shots, mix) for shots in SHOTS for mix in Mix}
SHAPES = {  # shots of each class, and targets
    "2 ways, 1 shot": ([1] * 2, 30),
    "2 ways, 5 shots": ([5] * 2, 30),
    "20 ways, 1 shot": ([1] * 20, 200),
    "20 ways, 5 shots": ([5] * 20, 200),
    "50 ways, 1 shot": ([1] * 50, 500),
    "50 ways, 5 shots": ([5] * 50, 500),
    "20 shots": ([20] * 5, 75),
    "1, 3 and 20 shots": ([1, 3, 20, 1, 3], 75),
    "1 target, 1 shot": ([1] * 5, 1),
    "1 target, 5 shots": ([5] * 5, 1),
    "5 targets, 1 shot": ([1] * 5, 5),
    "5 targets, 5 shots": ([5] * 5, 5),
}
STRANGERS = "strangers"
LOPSIDED = {f"95% in one class, {shots}-shot": shots for shots in SHOTS}
COMMON_TARGETS, RARE_TARGETS, KEPT_FOR_SUPPORT = 475, 7, 10
COPIES = {"Each example once": 1, "4 near-copies of each": 4, "15 near-copies of each": 15}
BURST_PHOTOS, BURST_CROP = 2, 0.02
FOREIGN = {"5 classes of 1": [1] * 5, "2 classes of 2": [2] * 2}
MEMBERS, OUTSIDERS = "members", "strangers"
GRID_WAYS, GRID_SHOTS, GRID_TARGETS = (2, 5, 20, 100, 250), (1, 5, 20), (30, 75, 200, 250, 250)


@dataclass(frozen=True, eq=False)
class Images:
    """Shared by the cases of a set, so that it is hashed and embedded once."""

    name: str
    sources: list[Source]
    classes: list[Rows]

    @classmethod
    def of(cls, image_set: ImageSet) -> "Images":
        return cls(image_set.name, image_set.images, image_set.class_rows)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(source.digest() for source in self.sources)).digest()


@dataclass(frozen=True)
class Case:
    """The tasks of one condition on one set. Their rows count into `images`."""

    condition: str
    images: Images
    episodes: list[Episode]


def sets_in(folder: Path) -> list[Images]:
    """Those with enough classes for the main tasks."""
    return [Images.of(each) for each in find_sets(folder) if len(each.classes) >= WAYS]


def main_cases(sets: Sequence[Images], count: int) -> Iterator[Case]:
    for each in sets:
        for condition, (shots, mix) in MAIN.items():
            yield Case(condition, each, list(episodes(each.classes, shots, mix, count=count)))


def shape_cases(sets: Sequence[Images], count: int) -> Iterator[Case]:
    for condition, (shots, targets) in SHAPES.items():
        yield from _shaped(condition, sets, shots, targets, count * 2 if targets <= 5 else count // 4)


def grid_cases(sets: Sequence[Images], count: int) -> Iterator[Case]:
    for ways, targets in zip(GRID_WAYS, GRID_TARGETS, strict=True):
        for shots in GRID_SHOTS:
            yield from _shaped(
                grid_name(ways, shots), sets, [shots] * ways, targets, count if ways <= 5 else count // 4
            )


def grid_name(ways: int, shots: int) -> str:
    return f"{ways} classes of {shots}"


def _shaped(condition: str, sets: Sequence[Images], shots: list[int], targets: int, count: int) -> Iterator[Case]:
    """On each set that has enough classes, or else on all of them pooled."""
    ways = len(shots)
    for each in [each for each in sets if ways <= len(each.classes)] or [_pooled(*sets)]:
        if ways <= len(each.classes):
            rng = np.random.default_rng(0)
            tasks = [
                deal(choose(each.classes, ways, rng), shots, rng.multinomial(targets, [1 / ways] * ways), rng)
                for _ in range(count)
            ]
            yield Case(condition, each, tasks)


@cache
def _pooled(*sets: Images) -> Images:
    starts = np.cumsum([0, *(len(each.sources) for each in sets)])
    classes = [rows + start for each, start in zip(sets, starts, strict=False) for rows in each.classes]
    return Images("pooled", [source for each in sets for source in each.sources], classes)


def foreign_cases(sets: Sequence[Images], count: int) -> Iterator[Case]:
    """The same examples with two piles of 30: one of their own classes, and one from another set."""
    pooled = _pooled(*sets)
    homes = np.repeat(np.arange(len(sets)), [len(each.classes) for each in sets])
    of_set = [[rows for rows, home in zip(pooled.classes, homes, strict=True) if home == n] for n in range(len(sets))]
    for shape, shots in FOREIGN.items():
        rng, members, strangers = np.random.default_rng(0), [], []
        for _ in range(count * len(sets)):
            own, other = (of_set[number] for number in rng.choice(len(sets), 2, replace=False))
            task = deal(choose(own, len(shots), rng), shots, [30 // len(shots)] * len(shots), rng)
            pile = rng.choice(np.concatenate(other), len(task.target), replace=False)
            members.append(task)
            strangers.append(replace(task, target=pile, target_labels=np.full(len(pile), NO_CLASS)))
        yield Case(f"{shape}, {MEMBERS}", pooled, members)
        yield Case(f"{shape}, {OUTSIDERS}", pooled, strangers)


def burst_cases(sets: Sequence[Images], count: int, scratch: Path) -> Iterator[Case]:
    """5 ways. The examples are one or both of two photos a class, each with its near-copies."""
    most = max(COPIES.values())
    for each in sets:
        rng = np.random.default_rng(0)
        classes = [rng.permutation(rows) for rows in choose(each.classes, WAYS, rng)]
        photos = np.concatenate([rows[:BURST_PHOTOS] for rows in classes])
        images = _with_copies(each, np.repeat(photos, most - 1), _near_copy, scratch / "bursts")
        frames = np.c_[photos, np.arange(len(each.sources), len(images.sources)).reshape(len(photos), -1)]
        numbers = np.arange(len(photos)).reshape(WAYS, -1)
        drawn = []
        for task in range(count):
            shown = rng.permuted(numbers, axis=1)[:, : 1 + task % BURST_PHOTOS]
            drawn.append((shown, deal([rows[BURST_PHOTOS:] for rows in classes], [0] * WAYS, [15] * WAYS, rng)))
        for condition, copies in COPIES.items():
            tasks = [
                replace(
                    task,
                    support=frames[shown, :copies].ravel(),
                    support_labels=np.repeat(np.arange(WAYS), shown.shape[1] * copies),
                )
                for shown, task in drawn
            ]
            yield Case(condition, images, tasks)


def stranger_cases(sets: Sequence[Images], count: int) -> Iterator[Case]:
    """5 ways and 5 shots. Half of the 80 targets are from the set's other classes."""
    for each in (each for each in sets if len(each.classes) > WAYS):
        rng, tasks = np.random.default_rng(0), []
        for _ in range(count):
            classes = choose(each.classes, len(each.classes), rng)
            task = deal(classes[:WAYS], [5] * WAYS, [8] * WAYS, rng)
            strangers = rng.permutation(np.concatenate(classes[WAYS:]))[: len(task.target)]
            labels = np.r_[task.target_labels, [NO_CLASS] * len(strangers)]
            tasks.append(replace(task, target=np.r_[task.target, strangers], target_labels=labels))
        yield Case(STRANGERS, each, tasks)


def lopsided_cases(sets: Sequence[Images], count: int, scratch: Path) -> Iterator[Case]:
    """503 targets, 475 of them from a set's first class.

    No set has that many, so they are cropped and mirrored copies of those of its images that no support uses.
    """
    for each in sets:
        first, *others = each.classes
        common = np.random.default_rng(0).permutation(first)
        originals = np.resize(common[KEPT_FOR_SUPPORT:], COMMON_TARGETS)
        images = _with_copies(each, originals, reshot, scratch / "lopsided")
        copies = np.arange(len(each.sources), len(images.sources))
        for condition, shots in LOPSIDED.items():
            rng, tasks = np.random.default_rng(0), []
            for _ in range(count // 4):
                classes = [common[:KEPT_FOR_SUPPORT], *choose(others, WAYS - 1, rng)]
                task = deal(classes, [shots] * WAYS, [0] + [RARE_TARGETS] * (WAYS - 1), rng)
                labels = np.r_[task.target_labels, np.zeros_like(copies)]
                tasks.append(replace(task, target=np.r_[task.target, copies], target_labels=labels))
            yield Case(condition, images, tasks)


def _with_copies(images: Images, originals: Rows, change: Change, scratch: Path) -> Images:
    """The set, and after it a changed copy of each of these rows."""
    rng, folder = np.random.default_rng(0), scratch / images.digest.hex()[:16]
    paths = [folder / f"{number}.png" for number in range(len(originals))]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        for row, path in zip(originals, paths, strict=True):
            with images.sources[row].open() as file, Image.open(file) as image:
                change(rng, image.convert("RGB")).save(path, compress_level=1)
    return replace(images, sources=images.sources + [Source(str(path), path) for path in paths])


def _near_copy(rng: np.random.Generator, image: Image.Image) -> Image.Image:
    """Up to 2% off each edge, to a fraction of a pixel, so that copies of a small image differ too."""
    left, top, right, bottom = rng.uniform(0, BURST_CROP, 4) * np.tile(image.size, 2)
    return image.resize(image.size, box=(left, top, image.width - right, image.height - bottom))
