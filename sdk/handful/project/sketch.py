"""A linear model of all the answers, on compact vectors. It is rough and quick, and chooses what the real one reads."""

from functools import cached_property

import numpy as np

from handful.project.space import Space

UNANSWERED = -1
PENALTY = 0.3
MOST_FITTED = 4096


class Sketch:
    def __init__(self, space: Space, answers: np.ndarray) -> None:
        """`answers` has a number for every row."""
        self.space, self._answers = space, answers
        self.answered = np.flatnonzero(answers != UNANSWERED)
        self._vectors = space.vectors(self.answered)

    def margins(self, vectors: np.ndarray) -> np.ndarray:
        return margins(vectors @ self._weights)

    def likeness(self, vectors: np.ndarray) -> np.ndarray:
        """Each vector's cosine with the nearest answered image, or -1 if there is none."""
        return (vectors @ self._vectors.T).max(1, initial=-1)

    def nearest(self, row: int, count: int) -> np.ndarray:
        """The other answered images that are most like it, of those whose files are there."""
        rows = self.answered[np.argsort(-(self._vectors @ self.space.vectors([row])[0]), kind="stable")]
        return rows[self.space.present[rows] & (rows != row)][:count]

    def examples(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Of these answered rows. Past `most`, the classes take turns, each giving a random example and a hard one."""
        if len(rows) <= most:
            return rows
        given, ease = self._answers[rows], self.margins(self._vectors)[np.searchsorted(self.answered, rows)]
        random, turns = np.random.default_rng(0), np.empty(len(rows))
        for answer in (answers := np.unique(given)):
            members = np.flatnonzero(given == answer)
            turns[members] = np.minimum(ranks(ease[members]) + 0.5, random.permutation(len(members)))
        return np.sort(rows[np.argsort(turns, kind="stable")[: max(most, len(answers))]])

    @cached_property
    def _weights(self) -> np.ndarray:
        """[d, distinct answers]: ridge regression, in whichever of its two forms is smaller."""
        step = len(self.answered) // MOST_FITTED + 1
        vectors, given = np.ascontiguousarray(self._vectors[::step]), self._answers[self.answered[::step]]
        one_hot = (given[:, None] == np.unique(given)).astype(np.float32)
        penalty = PENALTY * np.eye(min(vectors.shape), dtype=np.float32)
        if len(vectors) < vectors.shape[1]:
            return vectors.T @ np.linalg.solve(vectors @ vectors.T + penalty, one_hot)
        return np.linalg.solve(vectors.T @ vectors + penalty, vectors.T @ one_hot)


def margins(scores: np.ndarray) -> np.ndarray:
    """How far each row's best score is ahead of its second. A lone score is ahead of nothing."""
    if scores.shape[1] < 2:
        return np.zeros(len(scores), np.float32)
    best = np.partition(scores, -2, axis=1)
    return best[:, -1] - best[:, -2]


def ranks(values: np.ndarray) -> np.ndarray:
    """0 for the smallest."""
    return values.argsort(kind="stable").argsort()
