"""How many of the model's labels are right, from random audits.

An audit draws from the images that are unlabelled at that moment, its *pool*. Each answered image of the pool is then
predicted by a model that has not seen it. The audited ones give the pool's rate of errors. The errors among the
answered ones are known, however those were picked, so what is left over lies in the images that are still unlabelled.
"""

import base64
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful import scores

MOST_UNCOVERED = 0.1
"""An audit is dropped once this share of the unlabelled images came after it."""


@dataclass(frozen=True)
class Estimate:
    """The accuracy of the model's labels, with a 95% interval. With no audit it is NaN, between 0 and 1."""

    accuracy: float = math.nan
    low: float = 0.0
    high: float = 1.0
    audited: int = 0

    def __str__(self) -> str:
        if not self.audited:
            return "no estimate yet: audit some images"
        return f"{self.accuracy:.1%} (95% interval {self.low:.1%} to {self.high:.1%}), from {self.audited:,} audited"


@dataclass(frozen=True, eq=False)
class Audit:
    drawn: np.ndarray
    """Rows, in the order of the draw."""
    pool: np.ndarray
    """For every row, whether it could have been drawn."""


def pack_pool(ids: Sequence[int]) -> str:
    bits = np.zeros(max(ids) + 1, bool)
    bits[list(ids)] = True
    return base64.b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()


def read_audit(details: dict[str, Any], ids: np.ndarray, row_of: dict[int, int]) -> Audit:
    """A stored draw, among the images with these ids. Leaving images out of it keeps it random among the rest."""
    pool = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(details["pool"])), np.uint8))
    drawn = [row_of[image] for image in details["images"] if image in row_of]
    return Audit(np.array(drawn, int), np.isin(ids, np.flatnonzero(pool)))


def estimate(audits: Sequence[Audit], answered: np.ndarray, is_wrong: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """`answered` has a flag for every row. `is_wrong` predicts answered rows without their own answers."""
    remaining = ~answered
    audits = [
        audit
        for audit in audits
        if answered[audit.drawn].any() and (remaining & ~audit.pool).sum() < MOST_UNCOVERED * remaining.sum()
    ]
    if not audits:
        return Estimate()
    wrong = np.zeros(len(answered), bool)
    checked = np.flatnonzero(answered & np.any([audit.pool for audit in audits], axis=0))
    wrong[checked] = is_wrong(checked)

    asked = right = skipped = 0
    reach = known = 0.0  # The errors expected in the audits are: reach * the errors that remain + known.
    for audit in audits:
        given = answered[audit.drawn]
        share = given.sum() / audit.pool.sum()
        asked += int(given.sum())
        right += int((given & ~wrong[audit.drawn]).sum())
        skipped += int((~given[: np.flatnonzero(given)[-1]]).sum())
        reach += share * (remaining & audit.pool).sum()
        known += share * (wrong & audit.pool).sum()

    def among_remaining(audit_accuracy: float) -> float:
        return float(np.clip(1 - (asked * (1 - audit_accuracy) - known) / reach, 0, 1))

    # People pass over hard images, so one that was passed over may count either way. So may one that came later.
    unsampled = 1 - asked / max(audit.pool.sum() for audit in audits)
    low = scores.accuracy(right, asked + skipped, design_effect=unsampled)["low"]
    high = scores.accuracy(right + skipped, asked + skipped, design_effect=unsampled)["high"]
    covered = float(np.mean(audits[-1].pool[remaining]))
    return Estimate(
        among_remaining(right / asked), covered * among_remaining(low), 1 - covered * (1 - among_remaining(high)), asked
    )
