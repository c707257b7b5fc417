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

from handful.core import intervals as scores

MOST_UNCOVERED = 0.1
"""An audit is dropped once this share of the unlabelled images came after it."""
ENOUGH = 40
"""Once the newest audits have this many answers, those from before further labelling would only add noise."""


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
    return Audit(np.array(drawn, int), np.isin(ids, np.setdiff1d(np.flatnonzero(pool), details["without"])))


def estimate(audits: Sequence[Audit], answered: np.ndarray, is_wrong: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """`answered` has a flag for every row. `is_wrong` predicts answered rows without their own answers."""
    remaining = ~answered
    if not (audits := _useful(audits, answered)):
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
    low = among_remaining(_interval(right, asked + skipped, unsampled)[0])
    high = among_remaining(_interval(right + skipped, asked + skipped, unsampled)[1])
    low = min(low, _interval(asked, asked, unsampled)[0])  # No more than a spotless audit could show.
    covered = float(np.mean(audits[-1].pool[remaining]))
    return Estimate(among_remaining(right / asked), covered * low, 1 - covered * (1 - high), asked)


def _useful(audits: Sequence[Audit], answered: np.ndarray) -> list[Audit]:
    """The choice never depends on whether an answer was right."""
    drawn = np.zeros(len(answered), bool)
    for audit in audits:
        drawn[audit.drawn] = True
    useful: list[Audit] = []
    for audit in reversed(audits):
        has_enough = sum(answered[newer.drawn].sum() for newer in useful) >= ENOUGH
        is_older = has_enough and (audit.pool & ~useful[0].pool & ~drawn).any()
        covers = (~answered & ~audit.pool).sum() < MOST_UNCOVERED * (~answered).sum()
        if answered[audit.drawn].any() and covers and not is_older:
            useful.insert(0, audit)
    return useful


def _interval(right: int, total: int, unsampled: float) -> tuple[float, float]:
    """Wilson's, with half an image to spare on each side. Without that it misses too often near 100%."""
    low, high = (
        scores.accuracy(int(np.clip(2 * right + half, 0, 2 * total)), 2 * total, design_effect=2 * unsampled)
        for half in (-1, 1)
    )
    return low["low"], high["high"]
