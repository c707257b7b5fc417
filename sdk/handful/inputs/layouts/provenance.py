"""Which of a data set's labels are a person's. In our own exports, those and the model's that a person has changed."""

import logging
from dataclasses import dataclass, replace

from handful.core.wording import counted
from handful.inputs.labels import Label
from handful.inputs.layouts.data_set import Entry
from handful.inputs.layouts.retyping import as_meant
from handful.inputs.layouts.row_check import RowCheck
from handful.inputs.support import NONE_OF_THESE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    """What one entry says of its picture."""

    entry: Entry
    label: Label | None
    check: RowCheck | None

    @property
    def is_edited(self) -> bool:
        """Whether it is known that a person corrected or confirmed it after the export."""
        if self.check is None:
            return False
        return self.label != self.check.label or (self.check.by_model and self._source == "person")

    @property
    def is_guess(self) -> bool:
        return not self.is_edited and (self.check.by_model if self.check else self._source == "model")

    @property
    def is_blank(self) -> bool:
        """Nobody has filled it in. A person's empty label is "none of these"."""
        return self.label is None and self.check is None and self._source != "person"

    @property
    def _source(self) -> str:
        return self.entry.cells.get("source", "").lower()


def claims_of(entries: list[Entry]) -> list[Claim]:
    checks = [RowCheck.parse(entry.cells.get("check", "")) for entry in entries]
    labels = [entry.label for entry in entries]
    if any(checks):
        labels = as_meant([(check.label if check else None, new) for check, new in zip(checks, labels, strict=True)])
    return [Claim(*parts) for parts in zip(entries, labels, checks, strict=True)]


def persons_entries(entries: list[Entry]) -> list[Entry]:
    """For a support, in which a person's "none of these" is an example too."""
    claims = [claim for claim in claims_of(entries) if not claim.is_guess]
    if guessed := len(entries) - len(claims):
        logger.warning(
            "left out %s that the model gave: correct a row, or set its source to person once you have checked it",
            counted(guessed, "label"),
        )
    return [
        replace(claim.entry, label=NONE_OF_THESE if claim.label is None and not claim.is_blank else claim.label)
        for claim in claims
    ]
