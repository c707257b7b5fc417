"""The examples that a head is shown: a burst of near-copies counts once, and a large support is summarised."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handful.bundle.manifest import Condensing
from handful.core.threads import Watch, unwatched
from handful.heads.nearest import NOBODY

CHANNEL_STEP, FEW_CHANNELS = 8, 2048
"""Distances read every eighth channel, where there are more than a few."""
POWER_STEPS = 3


@dataclass(frozen=True, eq=False)
class Groups:
    """Each support row is in one group, whose rows are of one class."""

    of_row: np.ndarray
    faces: np.ndarray
    """The row that stands for each group, where an example has to be named."""

    @classmethod
    def of_single_rows(cls, count: int) -> "Groups":
        return cls(np.arange(count), np.arange(count))

    def means(self, features: np.ndarray) -> np.ndarray:
        if len(self.faces) == len(features):
            return features
        means = np.zeros((len(self.faces), *features.shape[1:]), features.dtype)
        for group, row in zip(self.of_row, features, strict=True):
            means[group] += row
        means /= np.bincount(self.of_row)[:, None]
        return means

    def named(self, groups: np.ndarray) -> np.ndarray:
        return np.where(groups == NOBODY, NOBODY, self.faces[groups])


def condense(
    features: np.ndarray,
    class_numbers: Sequence[int],
    digests: Sequence[bytes],
    scale: np.ndarray,
    rule: Condensing,
    watch: Watch = unwatched,
) -> Groups:
    """`scale` makes the channels comparable. Ties go by digest, so the support's order does not matter."""
    order = np.array(sorted(range(len(features)), key=digests.__getitem__))
    step = CHANNEL_STEP if len(scale) > FEW_CHANNELS else 1
    points = (features[:, ::step] * scale[::step])[order]
    points = (points - points.mean(0)) / np.float32(points.shape[1] ** 0.5)
    numbers = np.asarray(class_numbers)[order]
    classes = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]

    to_classes = _distances(points, np.stack([points[rows].mean(0) for rows in classes]))
    to_classes[np.arange(len(points)), numbers] = np.inf
    reach = np.minimum(rule.copy_distance, rule.copy_share * to_classes.min(1))
    bursts = [[rows[burst] for burst in _bursts(points[rows], reach[rows])] for rows in classes]
    groups = [burst for of_class in bursts for burst in of_class]
    if len(groups) > rule.most_examples:
        watch()
        ends = np.cumsum([len(of_class) for of_class in bursts])
        centres = np.stack([points[burst].mean(0) for burst in groups])
        clusters = _split(centres, np.split(np.arange(len(groups)), ends[:-1]), rule.most_examples, watch)
        groups = [np.concatenate([groups[burst] for burst in cluster]) for cluster in clusters]

    groups.sort(key=lambda rows: order[rows].min())
    of_row = np.empty(len(features), int)
    for number, rows in enumerate(groups):
        of_row[order[rows]] = number
    return Groups(of_row, order[[_most_central(points, rows) for rows in groups]])


def _most_central(points: np.ndarray, rows: np.ndarray) -> int:
    return int(rows[_squares(points[rows] - points[rows].mean(0)).argmin() if len(rows) > 1 else 0])


def _bursts(points: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
    """The most central point takes all within its reach, and so on. A slow pan does not chain into one burst."""
    near = _distances(points, points) < reach[:, None]
    np.fill_diagonal(near, True)
    free, bursts = np.ones(len(points), bool), []
    for leader in np.argsort(-near.sum(1), kind="stable"):
        if free[leader]:
            bursts.append(np.flatnonzero(near[leader] & free))
            free[bursts[-1]] = False
    return bursts


def _split(points: np.ndarray, clusters: list[np.ndarray], most: int, watch: Watch) -> list[np.ndarray]:
    """Cut the most scattered cluster across its longest axis, again and again. An odd example ends up alone."""

    def ranked(rows: np.ndarray) -> tuple[float, list[int]]:
        return -float(_squares(points[rows] - points[rows].mean(0)).sum()), rows.tolist()

    heap = sorted(map(ranked, clusters))
    while len(heap) < most and heap[0][0] < 0:
        watch()
        rows = np.array(heapq.heappop(heap)[1])
        offsets = points[rows] - points[rows].mean(0)
        places = offsets @ offsets[_squares(offsets).argmax()]
        for _ in range(POWER_STEPS):
            places = offsets @ (places @ offsets)
            places /= np.abs(places).max().clip(min=np.finfo(np.float32).tiny)
        along, before = places.argsort(kind="stable"), np.arange(1, len(rows))
        explained = places[along].cumsum()[:-1] ** 2 / (before * before[::-1])
        for part in np.split(rows[along], [explained.argmax() + 1]):
            heapq.heappush(heap, ranked(part))
    return [np.array(rows) for _, rows in heap]


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Squared, [points, others]."""
    distances = points @ others.T
    distances *= -2
    distances += _squares(points)[:, None]
    distances += _squares(others)
    return distances


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)
