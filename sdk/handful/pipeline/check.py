"""How well a support set works, judged on its own images by holding each one out in turn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.core.errors import TaskError
from handful.core.intervals import Accuracy, accuracy
from handful.core.threads import Progress, Watch, unwatched
from handful.features.rows import row_digest
from handful.heads.base import Head
from handful.inputs import Support
from handful.pipeline.pipeline import Pipeline

MOST_FOLDS = 10


@dataclass(frozen=True)
class ClassScore:
    label: str
    images: int
    accuracy: Accuracy | None
    """None for a class with one distinct image, which cannot be held out."""


@dataclass(frozen=True)
class Finding:
    name: str
    label: str
    taken_for: str | None
    """The other class that it was given when held out, if any."""


@dataclass(frozen=True)
class Confusion:
    classes: tuple[str, str]
    images: list[Finding]


@dataclass(frozen=True)
class Report:
    model: str
    model_id: str
    accuracy: Accuracy
    classes: list[ClassScore]
    confusions: list[Confusion]
    """The most frequent first."""
    doubtful_support: list[Finding]
    """The most doubtful first."""


def check_support(pipeline: Pipeline, support: Support, progress: Progress = unwatched) -> Report:
    if shots := pipeline.bundle.manifest.accepts.shots:
        raise TaskError(
            f"the model {pipeline.name} takes exactly {shots} a class, so none can be held out: use the default"
        )
    if len(support.classes) == 1:
        raise TaskError(
            f"the support has only one class, {support.classes[0]!r}, so no label can be wrong: add examples of"
            " another, or give `handful predict` some images that you held back"
        )
    pipeline.head.check_shape(support.class_numbers)
    pipeline = pipeline.suited_to(support.sources)
    features = pipeline.encoder.embed(support.sources, progress, pipeline.head.outputs)
    watch = partial(progress, len(features), len(features))
    guesses = _held_out_guesses(pipeline.head, features, support.class_numbers, watch)
    if not guesses:
        raise TaskError("no class has two different images, so none can be held out: add a second to each class")

    classes, numbers = [str(label) for label in support.classes], support.class_numbers

    def finding(row: int) -> Finding:
        guess = guesses.get(row, numbers[row])
        return Finding(
            support.sources[row].name, classes[numbers[row]], None if guess == numbers[row] else classes[guess]
        )

    marks: dict[int, list[bool]] = defaultdict(list)
    mistakes: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for row, guess in sorted(guesses.items()):
        marks[numbers[row]].append(guess == numbers[row])
        if guess != numbers[row]:
            first, second = sorted([guess, numbers[row]])
            mistakes[classes[first], classes[second]].append(finding(row))
    scores = {number: accuracy(sum(right), len(right)) for number, right in marks.items()}
    return Report(
        model=pipeline.name,
        model_id=pipeline.model_id,
        accuracy=accuracy(sum(map(sum, marks.values())), len(guesses)),
        classes=[ClassScore(label, numbers.count(number), scores.get(number)) for number, label in enumerate(classes)],
        confusions=sorted((Confusion(*pair) for pair in mistakes.items()), key=lambda pair: -len(pair.images)),
        doubtful_support=[finding(row) for row in pipeline.head.adapt(features, numbers, watch).doubtful],
    )


def _held_out_guesses(head: Head, features: np.ndarray, class_numbers: Sequence[int], watch: Watch) -> dict[int, int]:
    """The class given to each distinct row by a model adapted without it, and without learning from other targets."""
    numbers = np.array(class_numbers)
    guesses: dict[int, int] = {}
    for fold in _folds(features, class_numbers):
        staying = np.delete(np.arange(len(features)), [row for copies in fold for row in copies])
        adapted = head.adapt(features[staying], numbers[staying].tolist(), watch)
        rows = [copies[0] for copies in fold]
        scores = head.predict(adapted, features[rows], transductive=False, watch=watch)
        guesses.update(zip(rows, scores.before.argmax(axis=1).tolist(), strict=True))
    return guesses


def _folds(features: np.ndarray, class_numbers: Sequence[int]) -> list[list[list[int]]]:
    """Each fold lists images, and each image the rows of its copies: one left behind would give the answer away.

    Every class gives its share to a fold, so that the others do not outnumber it. Digests set the order, not names.
    """
    classes: dict[int, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, number in enumerate(class_numbers):
        classes[number][row_digest(features[row])].append(row)
    folds = defaultdict(list)
    for images in classes.values():
        if len(images) > 1:
            for place, digest in enumerate(sorted(images)):
                folds[place % MOST_FOLDS].append(images[digest])
    return list(folds.values())
