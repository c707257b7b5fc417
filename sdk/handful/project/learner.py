"""The model, adapted to a person's answers. Images are numbered rows here, and answers are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handful.features.rows import FeatureRow, HeldRow, stack
from handful.heads.scores import Scores
from handful.inputs.text import Text, TextSource
from handful.pipeline.pipeline import Pipeline
from handful.project.answers import NO_CLASS, decide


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


class Guesser:
    def __init__(
        self,
        pipeline: Pipeline,
        rows: Sequence[FeatureRow],
        examples: np.ndarray,
        answers: np.ndarray,
        words: Sequence[tuple[Text, int]] = (),
    ) -> None:
        """`examples` are the numbers of rows, and `answers` has an entry for every row. `words` have their own."""
        self.examples = examples
        self._rows = rows
        given = np.array([*answers[examples], *(answer for _, answer in words)])
        self._answers, numbers = np.unique(given, return_inverse=True)
        self._head = head = pipeline.head_for(len(self._answers), words=bool(words))
        texts = [HeldRow(pipeline.support_features([TextSource.of(text)])[0], None) for text, _ in words]
        features = stack([*(rows[example].select(head.outputs) for example in examples), *texts])
        self.adapted = head.adapt(features, numbers.tolist())

    @property
    def doubtful(self) -> np.ndarray:
        """The examples that look mislabelled, the most doubtful first."""
        return self.examples[self.adapted.doubtful]

    def guess(self, targets: np.ndarray, *, transductive: bool = True) -> Guesses:
        rows = [self._rows[target] for target in targets]
        scores = self._head.predict(self.adapted, rows, transductive=transductive)
        return Guesses(self._answers, scores)
