"""The model, adapted to a person's answers. Images are numbered rows here, and answers are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.bundle.first_release import has_kernel_head
from handful.features.rows import Row, stack
from handful.runtime.head import Adapted, Head
from handful.runtime.nearest import NEAREST, NOBODY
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

    @property
    def best(self) -> np.ndarray:
        return self.answers[self.scores.after.argmax(1)]

    def at(self, places: np.ndarray) -> "Guesses":
        """Those of some of the targets."""
        columns = {name: values[places] for name, values in vars(self.scores).items() if values is not None}
        return Guesses(self.answers, replace(self.scores, **columns))

    def chance_of(self, answers: np.ndarray | int) -> np.ndarray:
        """Each target's probability of its own entry in `answers`, or of the one answer."""
        return (self.scores.after * (self.answers == np.reshape(answers, (-1, 1)))).sum(1)

    def without(self, answer: int) -> "Guesses":
        """Count that answer's probability as `unknown`, and share the rest out among the other answers."""
        kept, scores = self.answers != answer, self.scores
        if kept.all() or not kept.any():
            return self
        before, after = (shares[:, kept].astype(float) + 1e-30 for shares in (scores.before, scores.after))
        known = after.sum(1) * (1 if scores.unknown is None else 1 - scores.unknown)
        before, after = (shares / shares.sum(1, keepdims=True) for shares in (before, after))
        return Guesses(self.answers[kept], replace(scores, before=before, after=after, unknown=(1 - known).clip(0, 1)))


class Learner:
    def __init__(self, head: Head, rows: Sequence[Row], examples: np.ndarray, answers: np.ndarray) -> None:
        """`examples` are the numbers of one or more rows, and `answers` has an entry for every row."""
        self.examples = examples
        self._head, self._rows = head, rows
        self._answers, numbers = np.unique(answers[examples], return_inverse=True)
        self.adapted = Adapted(1, {}, [], {}, None)
        self._is_adapted = not head.is_stood_in_for(len(self._answers))
        if self._is_adapted:
            self.adapted = head.adapt(stack([rows[example] for example in examples]), numbers.tolist())

    @property
    def doubtful(self) -> np.ndarray:
        """The examples that look mislabelled, the most doubtful first."""
        return self.examples[self.adapted.doubtful]

    def guess(self, targets: np.ndarray, *, transductive: bool = True) -> Guesses:
        if not self._is_adapted:
            sure = np.ones((len(targets), 1))
            return Guesses(self._answers, Scores(sure, sure, None, None, np.full((len(targets), NEAREST), NOBODY)))
        rows = [self._rows[target] for target in targets]
        scores = self._head.predict(self.adapted, rows, transductive=transductive, pass_size=self._pass_size())
        return Guesses(self._answers, scores)

    def _pass_size(self) -> int:
        manifest = self._head.bundle.manifest
        wide = min(WIDE_PASS, MOST_PAIRS // len(self._answers)) if has_kernel_head(manifest) else 0
        return max(wide, manifest.accepts.targets_per_pass)
