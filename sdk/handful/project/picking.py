"""Which images are most worth a label."""

from collections.abc import Callable

import numpy as np

from handful.project import geometry
from handful.project.learner import UNANSWERED, Guesses

COPY_ABOVE = 0.99


def pick(
    vectors: np.ndarray, answers: np.ndarray, open_rows: np.ndarray, count: int, guess: Callable[[np.ndarray], Guesses]
) -> list[int]:
    answered = np.flatnonzero(answers != UNANSWERED)
    rows = np.random.default_rng(len(answered)).permutation(open_rows)[: max(256, count)]
    worth = 1 - geometry.margins(guess(rows).scores.after) if len(answered) and len(rows) else np.ones(len(rows))
    near = geometry.likeness(vectors[rows], vectors[answered])
    picks: list[int] = []
    for _ in range(min(count, len(rows))):
        score = (worth + 0.1) * (1 - near) * (near < COPY_ABOVE)
        score[picks] = -1
        picks.append(int(score.argmax()))
        near = np.maximum(near, vectors[rows] @ vectors[rows[picks[-1]]])
    return rows[picks].tolist()
