"""Which images are most worth a label: those that the model may get wrong, and those that stand for unseen groups."""

from collections.abc import Callable

import numpy as np

from handful.project.learner import Guesses
from handful.project.sketch import Sketch, margins, ranks

CANDIDATES = 4096
"""Of a larger pile, the sketch reads this many, and others after each step."""
MOST_PAIRS = 3_000_000
"""Of a candidate and an answered image, which are all compared."""
COPY_ABOVE = 0.95
"""The cosine from which an image is a near-duplicate of another."""
TWIN_ABOVE = 0.85
"""From which it may be one. The two are not asked about together, and one's answer shows if the other needs one."""
SHARPNESS = 3
"""How quickly one image stops standing for another as their cosine falls."""
UNKNOWN_WEIGHT = 0.5
LEAST_DOUBT = 0.1


def pick(
    sketch: Sketch,
    guess: Callable[[np.ndarray], Guesses],
    rows: np.ndarray,
    count: int,
    shortlist: int,
    has_words: bool = False,
) -> np.ndarray:
    """`count` of the open rows, the best first. `guess` is asked about `shortlist` of them at most."""
    if not (count and len(rows)):
        return rows[:0]
    answered = len(sketch.answered)
    rows = np.random.default_rng(answered).permutation(rows)
    listed, vectors, likeness = _shortlist(sketch, rows, shortlist)
    doubt, strangeness = _weights(guess(listed) if answered or has_words else None, len(listed))
    if (
        has_words and doubt is not None
    ):  # The classes are known, so the groups to visit are those that words leave open.
        strangeness = doubt + LEAST_DOUBT
    choice = _Choice(vectors, likeness)
    for turn in range(answered, answered + min(count, len(listed))):
        if doubt is None or _explores(turn):
            choice.take_typical(strangeness)
        else:
            choice.take_doubtful(doubt)
    picks = listed[choice.taken]
    return picks if len(picks) == count else np.concatenate([picks, rows[~np.isin(rows, picks)]])[:count]


def _weights(guesses: Guesses | None, count: int) -> tuple[np.ndarray | None, np.ndarray]:
    """How doubtful each image's class is, once there are two, and how likely the image is of neither."""
    alike = np.ones(count, np.float32)
    if guesses is None or len(guesses.answers) < 2:
        return None, alike
    lead, unknown = margins(guesses.scores.after), guesses.scores.unknown
    return (1 - lead, alike) if unknown is None else (1 - lead * (1 - UNKNOWN_WEIGHT * unknown), unknown)


def _explores(turn: int) -> bool:
    """All of the first ten labels, three in ten up to sixty, and one in twenty for ever."""
    return turn < 10 or (turn % 10 < 3 if turn < 60 else turn % 20 == 0)


def _shortlist(sketch: Sketch, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the shuffled rows, their vectors, and their likeness to the answered ones.

    Hard images and random ones take turns, with a few strange ones. The random ones show the critic the pile.
    """
    rows = rows[: np.clip(MOST_PAIRS // max(1, len(sketch.answered)), size, CANDIDATES)]
    vectors = sketch.space.vectors(rows)
    likeness = sketch.likeness(vectors)
    turns = np.arange(len(rows))
    if len(rows) > size and len(sketch.answered):
        turns = np.min([turns, ranks(sketch.margins(vectors)), 4 * ranks(likeness)], axis=0)
    kept = np.lexsort((turns, likeness > COPY_ABOVE))[:size]
    return rows[kept], vectors[kept], likeness[kept]


class _Choice:
    """Images are taken one by one, and each makes those like it worth less."""

    def __init__(self, vectors: np.ndarray, likeness: np.ndarray) -> None:
        self.taken: list[int] = []
        self._is_left = np.ones(len(vectors), bool)
        self._reach = _reach(vectors @ vectors.T)
        self._by_answered, self._by_taken = _reach(likeness), np.zeros(len(vectors), np.float32)

    def take_typical(self, weights: np.ndarray) -> None:
        """The one that stands for the most weight that nothing stands for yet."""
        covered = np.maximum(self._by_answered, self._by_taken)
        self._take((self._reach - covered).clip(min=0) @ weights)

    def take_doubtful(self, doubt: np.ndarray) -> None:
        self._take(doubt * (1 - self._by_taken))

    def _take(self, worth: np.ndarray) -> None:
        """A near-duplicate waits until nothing else is left."""
        is_fresh = self._is_left & (self._by_answered <= _reach(COPY_ABOVE)) & (self._by_taken <= _reach(TWIN_ABOVE))
        best = int(np.where(is_fresh if is_fresh.any() else self._is_left, worth, -np.inf).argmax())
        self.taken.append(best)
        self._is_left[best] = False
        self._by_taken = np.maximum(self._by_taken, self._reach[best])


def _reach(cosines: np.ndarray | float) -> np.ndarray:
    """How well one image stands for another, up to 1."""
    return np.exp(SHARPNESS * (cosines - 1))
