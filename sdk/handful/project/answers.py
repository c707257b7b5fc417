"""From probabilities to the one answer that the page shows and every export writes."""

from functools import cached_property

import numpy as np

from handful.inputs import Label
from handful.predictions import UNLIKE_ABOVE
from handful.result import Result

NO_CLASS = -1


def decide(probabilities: np.ndarray, unknown: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each target's column or NO_CLASS, and the probability of that answer. One class has 1 - `unknown`."""
    columns, confidence = probabilities.argmax(1), probabilities.max(1)
    if unknown is None:
        return columns, confidence
    unknown = unknown.astype(float)
    if probabilities.shape[1] == 1:
        confidence = 1 - unknown
    fits_none = unknown > UNLIKE_ABOVE
    return np.where(fits_none, NO_CLASS, columns), np.where(fits_none, unknown, confidence)


class ProjectResult(Result):
    """A result in which "none of these" is an answer: its label is None, and it has no error."""

    @cached_property
    def labels(self) -> list[Label | None]:
        answers = zip(decide(self.probabilities, self.unknown)[0].tolist(), self.row_errors, strict=True)
        return [None if error or column == NO_CLASS else self.classes[column] for column, error in answers]

    @cached_property
    def confidence(self) -> np.ndarray:
        return decide(self.probabilities, self.unknown)[1]
