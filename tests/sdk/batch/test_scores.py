from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from handful.core.intervals import accuracy, pooled_accuracy


@pytest.mark.parametrize(("correct", "total"), [(0, 1), (1, 1), (0, 9), (3, 10), (75, 75), (9_000, 10_000)])
def test_the_interval_is_wilsons(correct, total):
    score = accuracy(correct, total)
    assert (score["low"], score["high"]) == pytest.approx(binomtest(correct, total).proportion_ci(method="wilson"))


@pytest.mark.parametrize("alike", [5, 5_000])
def test_the_pooled_interval_covers_the_truth_whether_or_not_tasks_differ(alike):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(500):
        totals = random.integers(10, 100, size=40)
        correct = random.binomial(totals, random.beta(0.8 * alike, 0.2 * alike, 40))
        pooled = pooled_accuracy(Counter(zip(correct.tolist(), totals.tolist(), strict=True)))
        covered.append(pooled["low"] <= 0.8 <= pooled["high"])
    assert 0.91 <= np.mean(covered) <= 0.985
