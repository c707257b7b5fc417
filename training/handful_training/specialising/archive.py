"""The user's labelled images: their features and pixels, and which of them are held out."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handful.core.errors import TaskError
from handful.core.terminal import progress_bar, say
from handful.core.threads import map_in_threads
from handful.core.wording import counted
from handful.heads.condensing import condense
from handful.heads.sets import SetHead
from handful.inputs import Source, read_support
from handful.inputs.folders import path_text
from handful.pipeline.pipeline import Pipeline
from handful_training.data.episodes import Rows
from handful_training.data.sets import ImageSet
from handful_training.messages import listing, warn
from handful_training.specialising.network import halved

MIN_IN_CLASS, MIN_IMAGES, MOST_LISTED = 5, 50, 1_000_000
MIN_TO_HOLD_OUT, TEST_SHARE, TUNING_SHARE = 4, 0.25, 0.25
"""The fewest classes of which some are held out, and the shares of a class's images that are."""


@dataclass(frozen=True)
class Archive:
    images: ImageSet
    features: Tensor
    """The default trunk's, for each of `images.images`."""
    pixels: Tensor
    """uint8 [n, 3, side, side], for the small network."""
    labels: Rows
    bursts: Rows
    """Near-copies share a number."""
    digest: str

    def by_class(self, rows: Rows) -> list[Rows]:
        return [rows[self.labels[rows] == label] for label in np.unique(self.labels[rows])]

    def classmates(self, rows: Rows, among: Rows) -> Rows:
        return among[self.labels[among] == self.labels[rows[0]]]

    def distinct(self, rows: Rows) -> Rows:
        """One image of each burst."""
        return rows[np.sort(np.unique(self.bursts[rows], return_index=True)[1])]


class Split(NamedTuple):
    """The network learns in three stages: from `first`, from `tuning` too, and from all. Bursts stay together."""

    first: Rows
    tuning: Rows
    """Further images of the first classes, and further classes. The head learns on these how far to trust it."""
    test_images: Rows
    """Of every class."""
    test_classes: Rows
    """All their images."""

    @property
    def second(self) -> Rows:
        return np.concatenate([self.first, self.tuning])

    @property
    def tested(self) -> Rows:
        return np.union1d(self.test_images, self.test_classes)


def read_archive(path: Path, default: Pipeline, most_images: int) -> Archive:
    """Of a larger archive, a sample of `most_images` in which the classes are as even as they can be."""
    limits = {"max_support_images": MOST_LISTED, "max_classes": MOST_LISTED}
    support = read_support(path, default.settings.model_copy(update=limits)).without_words()
    classes: dict[str, list[Source]] = {}
    for source, label in zip(support.sources, support.labels, strict=True):
        classes.setdefault(str(label), []).append(source)
    classes = _sampled(_enough(path, classes), most_images)
    rows = _readable_rows([source for sources in classes.values() for source in sources], default)
    classes = _enough(path, {label: [each for each in sources if each in rows] for label, sources in classes.items()})
    images = ImageSet(path_text(path.resolve().name), classes)

    features = np.stack([rows.pop(source) for source in images.images])
    labels = np.repeat(np.arange(len(classes)), [len(sources) for sources in classes.values()])
    digests = [source.digest() for source in images.images]
    bursts = _bursts(features, labels, digests, default)
    if sum(len(set(bursts[rows])) >= MIN_IN_CLASS for rows in images.class_rows) < 2:
        raise TaskError(f"the images in {path} are near-copies: give {MIN_IN_CLASS} different ones of two classes")
    pixels = read_pixels(images.images, default)
    digest = hashlib.sha256(b"".join(digests) + labels.tobytes()).hexdigest()
    return Archive(images, torch.from_numpy(features), pixels, labels, bursts, digest)


def read_pixels(sources: Sequence[Source], default: Pipeline) -> Tensor:
    """As the small network is trained on them."""
    pixels = []
    with progress_bar("reading their pixels") as progress:
        for decoded in map_in_threads(default.encoder.decode, sources, default.settings.threads):
            pixels.append(halved(decoded))
            progress(len(pixels), len(sources))
    return torch.stack(pixels)


def split_archive(archive: Archive) -> Split:
    rng, every = np.random.default_rng(0), np.arange(len(archive.labels))
    classes = [rows for rows in archive.by_class(every) if len(archive.distinct(rows)) >= MIN_IN_CLASS]
    classes = [classes[number] for number in rng.permutation(len(classes))]
    tested = max(len(classes) // 3, min(3, len(classes) // 2)) if len(classes) >= MIN_TO_HOLD_OUT else 0
    tuned = tested + (len(classes) - tested) * 2 // 5
    tuning, test_images = [], []
    for number, rows in enumerate(classes):
        bursts = rng.permutation(np.unique(archive.bursts[rows]))
        held, kept = np.split(bursts, [max(2, round(TEST_SHARE * len(bursts)))])
        test_images.append(rows[np.isin(archive.bursts[rows], held)])
        unseen = kept if number < tuned else kept[: max(2, round(TUNING_SHARE * len(kept)))]
        tuning.append(rows[np.isin(archive.bursts[rows], unseen) & (number >= tested)])
    held_out = [np.concatenate(part) for part in (tuning, test_images, [every[:0], *classes[:tested]])]
    return Split(np.setdiff1d(every, np.concatenate(held_out)), *held_out)


def _enough(path: Path, classes: dict[str, list[Source]]) -> dict[str, list[Source]]:
    if len(classes) < 2:
        raise TaskError(f"{path} has images of only one class, and a network learns from how classes differ: add more")
    large = {label: sources for label, sources in classes.items() if len(sources) >= MIN_IN_CLASS}
    if len(large) < 2 or sum(map(len, large.values())) < MIN_IMAGES:
        raise TaskError(
            f"{path} has {counted(sum(map(len, classes.values())), 'image')} in {counted(len(classes), 'class')}, and"
            f" specialising needs {MIN_IMAGES} in two or more classes of at least {MIN_IN_CLASS}: label more, or use"
            " them as the support of `default`, which needs no training"
        )
    if small := [label for label in classes if label not in large]:
        warn(f"left out classes with fewer than {MIN_IN_CLASS} images: {listing(small)}")
    return large


def _sampled(classes: dict[str, list[Source]], most: int) -> dict[str, list[Source]]:
    if (total := sum(map(len, classes.values()))) <= most:
        return classes
    say(f"the time allows {most:,} of the {total:,} images: give more --minutes to use more")
    rng = np.random.default_rng(0)
    labels = rng.permutation(list(classes))[: most // (2 * MIN_IN_CLASS)].tolist()
    sampled = {}
    for number, label in enumerate(sorted(labels, key=lambda label: len(classes[label]))):
        chosen = rng.permutation(len(classes[label]))[: most // (len(labels) - number)]
        sampled[label], most = [classes[label][row] for row in sorted(chosen)], most - len(chosen)
    return sampled


def _readable_rows(sources: Sequence[Source], default: Pipeline) -> dict[Source, np.ndarray]:
    rows, errors = {}, []
    with progress_bar("reading the images") as progress, closing(default.encoder.stream(sources)) as outcomes:
        for number, (source, outcome) in enumerate(zip(sources, outcomes, strict=True), 1):
            if isinstance(outcome, TaskError):
                errors.append(outcome)
            else:
                rows[source] = outcome
            progress(number, len(sources))
    if errors:
        warn(f"left out {counted(len(errors), 'image')}: {listing([str(error) for error in errors], 3)}")
    return rows


def _bursts(features: np.ndarray, labels: Rows, digests: list[bytes], default: Pipeline) -> Rows:
    head, rule = default.head, default.bundle.manifest.condensing
    assert isinstance(head, SetHead) and rule
    unlimited = rule.model_copy(update={"most_examples": len(features)})
    return condense(features, labels.tolist(), digests, head.channel_scales(features), unlimited).of_row
