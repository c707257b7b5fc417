"""Which rows a person should look at."""

from enum import StrEnum

from handful.core.errors import TaskError
from handful.predictions import Predictions


class Review(StrEnum):
    UNKNOWN = "unknown"
    UNSURE = "unsure"


def mark_for_review(
    result: Predictions, min_confidence: float | None, max_unknown: float | None
) -> list[Review | None]:
    """A mark for each row. One past both thresholds is unknown: its confidence says little."""
    if max_unknown is not None and result.unknown is None:
        raise TaskError(f"the model {result.model} does not tell unknown images: leave out --max-unknown")
    marks: list[Review | None] = []
    for row in result:
        is_unknown = max_unknown is not None and row.unknown is not None and row.unknown > max_unknown
        is_unsure = min_confidence is not None and row.confidence < min_confidence
        marks.append(Review.UNKNOWN if is_unknown else Review.UNSURE if is_unsure else None)
    return marks
