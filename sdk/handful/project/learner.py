"""The model, adapted to a person's answers. Images are numbered rows here, and answers are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handful.bundle.first_release import has_kernel_head
from handful.features.rows import Row, stack
from handful.project.answers import NO_CLASS, decide
from handful.runtime.head import Head
from handful.runtime.scores import Scores

WIDE_PASS = 1024
"""The kernel head's critic errs less the more of a pile it reads at once. Its time grows with the square."""
MOST_PAIRS = 64 * WIDE_PASS
"""Of a target and a class in one wide pass, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Guesses:
    answers: np.ndarray
    """The answer that each column of the scores stands for."""
    scores: Scores

    def at(self, places: np.ndarray) -> "Guesses":
        return Guesses(self.answers, self.scores.at(places))

    def chance_of(self, answers: np.ndarray | int) -> np.ndarray:
        """Each target's probability of its own entry in `answers`, or of the one answer."""
        return (self.scores.after * (self.answers == np.reshape(answers, (-1, 1)))).sum(1)

    def decided(self, none: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each target's answer, its probability and `unknown`. `none` stands for "none of these", the last answer."""
        scores = self.scores
        if self.answers[0] == none:
            return np.full(len(scores.after), none), np.ones(len(scores.after)), None
        if self.answers[-1] == none:
            scores = scores.without(-1)
        columns, confidence = decide(scores.after, scores.unknown)
        return np.where(columns == NO_CLASS, none, self.answers[columns]), confidence, scores.unknown


class Learner:
    def __init__(self, head: Head, rows: Sequence[Row], examples: np.ndarray, answers: np.ndarray) -> None:
        """`examples` are the numbers of one or more rows, and `answers` has an entry for every row."""
        self.examples = examples
        self._head, self._rows = head, rows
        self._answers, numbers = np.unique(answers[examples], return_inverse=True)
        self.adapted = head.adapt(stack([rows[example] for example in examples]), numbers.tolist())

    @property
    def doubtful(self) -> np.ndarray:
        """The examples that look mislabelled, the most doubtful first."""
        return self.examples[self.adapted.doubtful]

    def guess(self, targets: np.ndarray, *, transductive: bool = True) -> Guesses:
        rows = [self._rows[target] for target in targets]
        scores = self._head.predict(self.adapted, rows, transductive=transductive, pass_size=self._pass_size())
        return Guesses(self._answers, scores)

    def _pass_size(self) -> int:
        manifest = self._head.bundle.manifest
        wide = min(WIDE_PASS, MOST_PAIRS // len(self._answers)) if has_kernel_head(manifest) else 0
        return max(wide, manifest.accepts.targets_per_pass)
