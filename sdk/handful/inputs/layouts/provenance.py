"""Which labels are a person's."""

import logging

from handful.inputs.layouts.data_set import Entry
from handful.wording import counted

logger = logging.getLogger(__name__)


def persons_entries(entries: list[Entry]) -> list[Entry]:
    kept = [entry for entry in entries if entry.cells.get("source", "").lower() != "model"]
    if guessed := len(entries) - len(kept):
        logger.warning(
            "left out %s that the model gave: set a row's source to person once you have checked it",
            counted(guessed, "label"),
        )
    return kept
