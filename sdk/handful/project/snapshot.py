"""A project at one moment, and all that the model makes of it. Nothing changes it, so no lock guards the work."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from handful.core.errors import TaskError
from handful.inputs import Label, Source, Support
from handful.inputs.source import TARGET
from handful.inputs.support import NONE_OF_THESE
from handful.inputs.text import Text, TextSource
from handful.pipeline.adaptation import Adaptation
from handful.pipeline.pipeline import Pipeline
from handful.project.answers import ProjectResult
from handful.project.catalog import Image
from handful.project.decisions import Decisions
from handful.project.estimate import Estimate, estimate, read_audit
from handful.project.learner import Guesser, Guesses
from handful.project.picking import pick
from handful.project.sketch import UNANSWERED, Sketch
from handful.project.space import Space
from handful.result import Result

Value = TypeVar("Value")

MOST_EXAMPLES = 2000
"""The time to adapt grows with the cube of the examples, and more than these teach little."""
QUICK_EXAMPLES, SHORTLIST, SMALL_PROJECT = 320, 384, 1024
"""What the model reads of a large pile while a person waits. It reads all of a small one."""
NEAREST = 3
CONTRADICTED_BELOW = 0.1
"""A label that is not among the examples looks wrong if the model gives it less than this."""
FOLDS, FOLD_TARGETS = 10, 512


@dataclass(frozen=True)
class Proposal:
    """The model's quick guess at one image, for a person to confirm."""

    name: str
    label: Label | None = None
    """None if there is no class yet, if the image is not embedded yet, or if it looks like "none of these"."""
    confidence: float | None = None
    unknown: float | None = None
    nearest: tuple[str, ...] = ()
    """The labelled images that are most like it."""
    map: np.ndarray | None = field(default=None, compare=False, repr=False)
    """From a model with heat maps."""


def usable_words(decisions: Decisions, model: Pipeline) -> dict[Label, tuple[str, ...]]:
    """Words only tell answers apart, so they count once there are two."""
    is_usable = decisions.words and model.reads_words and len({*decisions.words, *decisions.labels.values()}) > 1
    return decisions.words if is_usable else {}


def once(method: Callable[["Snapshot"], Value]) -> Callable[["Snapshot"], Value]:
    """Keep the answer. Threads that ask meanwhile wait for it, and those that ask something else do not."""

    @wraps(method)
    def remembered(snapshot: "Snapshot") -> Value:
        with snapshot.locks.setdefault(method, threading.Lock()):
            if method not in snapshot.kept:
                snapshot.kept[method] = method(snapshot)
            return snapshot.kept[method]

    return remembered


class Snapshot:
    def __init__(
        self, model: Pipeline, space: Space, decisions: Decisions, audits: list[dict[str, Any]], errors: dict[str, str]
    ) -> None:
        self.space, self.decisions, self.errors = space, decisions, errors
        self.kept: dict[object, Any] = {}
        self.locks: dict[object, threading.Lock] = {}
        self._model, self._audits = model, audits
        # The model learns "none of these" as one more class.
        self._labels: list[Label | None] = [*decisions.classes, None]
        self._none = len(decisions.classes)
        numbers = {label: number for number, label in enumerate(self._labels)}
        self._answers = np.full(len(space.images), UNANSWERED)
        for image, label in decisions.labels.items():
            if image in space.row_of:
                self._answers[space.row_of[image]] = numbers[label]
        self._answered = self._answers != UNANSWERED
        self._open = np.flatnonzero(space.present & ~self._answered)
        self._is_small = len(space.images) <= SMALL_PROJECT
        most = model.bundle.manifest.accepts.most_examples or MOST_EXAMPLES
        self._most = min(most, model.settings.max_support_images)
        self._has_class = self._answered & (self._answers != self._none)
        self._words = [
            (Text(text), numbers[label]) for label, texts in usable_words(decisions, model).items() for text in texts
        ]
        self._words = self._words_beside(np.flatnonzero(self._answered))  # Some may have no features yet.
        self.has_classes = bool(self._has_class.any() or self._words)

    def suggest(self, count: int, skip: Iterable[str]) -> list[str]:
        rows = np.setdiff1d(self._open, self.space.rows(skip))
        shortlist = SMALL_PROJECT if self._is_small else SHORTLIST
        return self.space.names(pick(self._sketch(), self._quick_guesses, rows, count, shortlist, bool(self._words)))

    def proposals(self, names: Sequence[str]) -> list[Proposal]:
        rows = self.space.rows(names)
        proposals = []
        if len(open_rows := rows[~self._answered[rows]]) and (self._answered.any() or self._words):
            proposals += self._propose(self._quick_guesses(open_rows), open_rows)
        if len(answered := rows[self._answered[rows]]):
            proposals += self._propose(self._quick().guess(answered, transductive=False), answered)
        found = {proposal.name: proposal for proposal in proposals}
        return [found.get(name) or Proposal(name) for name in names]

    @once
    def result(self) -> Result:
        self._need_classes()
        catalog, learner, model = self.space.catalog, self._full(), self._model
        images = [image for image in catalog.present.values() if image.id not in self.decisions.labels]
        errors = [None if image.id in self.space.row_of else self.errors[image.name] for image in images]
        guesses = self._guesses()
        classes = [self._support_label(answer) for answer in guesses.answers]
        names = [*self.space.names(learner.examples), *(text.words for text, _ in self._words)]
        adaptation = Adaptation(model.name, model.model_id, classes, names, learner.adapted)
        result = adaptation.result(guesses.scores, [catalog.source(image) for image in images], errors)
        return replace(ProjectResult(**vars(result)), doubtful_support=self.space.names(self._suspects()))

    @once
    def doubtful(self) -> list[Proposal]:
        if not self.has_classes:
            return []
        suspects = self._suspects()
        unused = self._unconfirmed(np.setdiff1d(np.flatnonzero(self._answered), self._full().examples))
        if len(unused):
            own = self._full().guess(unused, transductive=False).chance_of(self._answers[unused])
            suspects = np.concatenate([suspects, unused[np.argsort(own)][np.sort(own) < CONTRADICTED_BELOW]])
        if not len(suspects) or len(suspects) == self._answered.sum():
            return [Proposal(name) for name in self.space.names(suspects)]
        return self._propose(self._learner(self._most, without=suspects).guess(suspects, transductive=False), suspects)

    @once
    def estimate(self) -> Estimate:
        if not self.has_classes:
            return Estimate()
        present = int(self.space.present.sum())  # They come first.
        ids = [image.id for image in self.space.images[:present]]
        row_of = {image: row for row, image in enumerate(ids)}
        audits = [read_audit(details, np.array(ids), row_of) for details in self._audits]
        return estimate(audits, self._answered[:present], self._is_wrong)

    def support(self) -> Support:
        """The examples that the model learns from, those of no class too. Words alone need the pile as well."""
        self._need_classes()
        rows = self._sketch().examples(np.flatnonzero(self._answered), self._most)
        rows = rows[np.argsort(self._answers[rows], kind="stable")]
        sources = (replace(self._source(self.space.images[row]), features=self.space.features[row]) for row in rows)
        labels = map(self._support_label, self._answers[rows])
        texts = [(TextSource.of(text), self._support_label(answer)) for text, answer in self._words]
        pairs = [*zip(sources, labels, strict=True), *texts]
        order = {label: place for place, label in enumerate(self.decisions.classes)}
        pairs.sort(key=lambda pair: order.get(pair[1], self._none))
        support = Support.from_pairs(pairs, self._model.settings)
        if not support.classes_without_images:
            return support
        pile = zip(self.space.names(self._open), self._open, strict=True)
        return support.with_pile([Source(name, None, TARGET, self.space.features[row]) for name, row in pile])

    def _source(self, image: Image) -> Source:
        """Another picture may have taken the name of one that is gone."""
        return self.space.catalog.source(image) if image.present else Source(f"{image.name} (gone)", None)

    def _support_label(self, answer: int) -> Label:
        return NONE_OF_THESE if answer == self._none else self.decisions.classes[answer]

    def _need_classes(self) -> None:
        if not self.has_classes:
            raise TaskError("the model has no class to give yet: label at least one image, or give two classes words")

    @once
    def _sketch(self) -> Sketch:
        return Sketch(self.space, self._answers)

    @once
    def _quick(self) -> Guesser:
        is_full = self._is_small or self._answered.sum() <= QUICK_EXAMPLES
        return self._full() if is_full else self._learner(QUICK_EXAMPLES)

    @once
    def _guesses(self) -> Guesses:
        return self._full().guess(self._open)

    def _quick_guesses(self, rows: np.ndarray) -> Guesses:
        """For open rows. In a small pile they are those of `result`, whose errors are the ones worth finding."""
        return self._guesses().at(np.searchsorted(self._open, rows)) if self._is_small else self._quick().guess(rows)

    @once
    def _full(self) -> Guesser:
        return self._learner(self._most)

    def _learner(self, most: int, without: Sequence[int] | np.ndarray = ()) -> Guesser:
        rows = np.setdiff1d(np.flatnonzero(self._answered), np.asarray(without, int))
        examples = self._sketch().examples(rows, min(most, self._most))
        return Guesser(self._model, self.space.features, examples, self._answers, self._words_beside(rows))

    def _words_beside(self, rows: np.ndarray) -> list[tuple[Text, int]]:
        """None if they and these answered rows are all of one class."""
        answers = {*self._answers[rows].tolist(), *(answer for _, answer in self._words)}
        return self._words if len(answers) > 1 else []

    def _suspects(self) -> np.ndarray:
        return self._unconfirmed(self._full().doubtful)

    def _unconfirmed(self, rows: np.ndarray) -> np.ndarray:
        images = (self.space.images[row] for row in rows)
        return rows[np.array([image.present and image.id not in self.decisions.confirmed for image in images], bool)]

    def _propose(self, guesses: Guesses, rows: np.ndarray) -> list[Proposal]:
        best, confidence, unknown = guesses.decided(self._none)
        return [
            Proposal(
                self.space.images[row].name,
                self._labels[best[place]],
                float(confidence[place]) if self.has_classes else None,
                None if unknown is None else float(unknown[place]),
                tuple(self.space.names(self._sketch().nearest(row, NEAREST))),
                None if guesses.scores.maps is None else guesses.scores.maps[place],
            )
            for place, row in enumerate(rows)
        ]

    def _is_wrong(self, rows: np.ndarray) -> np.ndarray:
        """Whether the model would mislabel each of these answered rows, had it not been told the answer."""
        wrong = np.ones(len(rows), bool)
        for fold in range(min(FOLDS, len(rows))):
            held = rows[fold::FOLDS]
            if np.delete(self._has_class, held).any() or self._words_beside(
                np.setdiff1d(self._sketch().answered, held)
            ):
                # The critic reads the pile, so they go among others, as they would in `result`.
                company = np.random.default_rng(fold).permutation(self._open)[: max(0, FOLD_TARGETS - len(held))]
                guesses = self._learner(self._most, without=held).guess(np.concatenate([held, company]))
                wrong[fold::FOLDS] = guesses.decided(self._none)[0][: len(held)] != self._answers[held]
        return wrong
