"""The answer to one task, as a user gets it: the predictions, and the ways to show them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from handful.core.errors import HandfulError
from handful.predictions import Predictions
from handful.render.notebook import gallery
from handful.render.text import summary

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Predictions):
    """One row for each target, in order. A target that was skipped has the label None, and NaN for its numbers."""

    classifier: str | None = None
    """The name of the published classifier that answered, if one did."""
    classifier_version: int | None = None

    def to_pandas(self) -> "pandas.DataFrame":
        """The columns of `to_records`, and `nearest`."""
        try:
            import pandas
        except ImportError as error:
            raise HandfulError("to_pandas needs pandas: pip install pandas") from error

        # pandas would make floats of integer labels beside a skipped row's None.
        kind = object if None in self.labels else None
        columns: dict[str, Any] = {
            "name": self.names,
            "label": pandas.Series(self.labels, dtype=kind),
            "confidence": self.confidence,
            "unknown": self.unknown,
            "label_before_critic": pandas.Series(self.labels_before_critic, dtype=kind),
            "error": self.row_errors,
        }
        columns |= dict(zip(self.probability_columns, self.probabilities.T, strict=True))
        return pandas.DataFrame(columns | {"nearest": self.nearest})

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return gallery(self)
