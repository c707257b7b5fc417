"""The images of the training tasks: lopsided and tiny piles, absent classes, and classes with and without examples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handful.features.rows import columns_of, unit
from handful.heads.base import Head
from handful_training.data.episodes import NO_CLASS, log_uniform
from handful_training.words.data import NamedSet
from handful_training.words.network import MOST_COUNTED
from handful_training.words.reader import READS, Reader, distances

TASKS_PER_BATCH, MOST_WAYS, LONE_TARGETS = 8, 24, 24
PAIRS_IN_A_STEP, ROWS_LIKE_A_CLASS = 4500, 12
"""Pairs of a row and a class, and how many pairs of rows cost as much as one of those."""
PADDING = -2
"""In place of a label."""


class Shape(NamedTuple):
    """What the tasks of a batch share."""

    ways: int
    shown: float
    """The share of the classes that have examples."""
    shots: int
    targets: int
    is_lone: bool
    """Whether each target is answered by itself."""


@dataclass(frozen=True)
class Batch:
    """Each task's rows are its examples and its targets, padded to one length."""

    is_lone: bool
    names: list[np.ndarray]  # [N, width] for each task
    siblings: list[np.ndarray]  # the names of all the classes of its set
    distances: Tensor  # [B, G, R, R]
    directions: Tensor  # [B, R, width], in float16
    labels: Tensor  # [B, N, R]
    truth: Tensor  # [B, R]: a target's class or NO_CLASS, and otherwise PADDING
    head: Tensor  # [B, N, R]
    head_unknown: Tensor  # [B, R]

    def part(self, rng: np.random.Generator, thinned_share: float = 0) -> "Batch":
        """As many of its tasks as make a step of the usual cost, and no more padding than they need.

        At times, tasks without examples lose the targets of most of their classes.
        """
        truth, ways = self.truth.clone(), self.labels.shape[1]
        if not self.labels.any() and rng.random() < thinned_share:
            for own in truth:
                drawn = list(dict.fromkeys(rng.permutation(own[own > NO_CLASS].numpy()).tolist()))
                absent = torch.tensor(drawn[log_uniform(1, (ways + 1) // 2, rng) :], dtype=own.dtype)
                own[torch.isin(own, absent)] = PADDING
        is_used = (truth != PADDING) | self.labels.any(1)
        lengths, order = is_used.sum(1).numpy(), rng.permutation(len(truth))
        longest = np.maximum.accumulate(lengths[order])
        costs = np.arange(1, len(order) + 1) * longest * (ways + longest / ROWS_LIKE_A_CLASS)
        chosen = order[: max(1, (costs <= PAIRS_IN_A_STEP).sum())].tolist()
        rows = {task: (~is_used[task]).argsort(stable=True)[: lengths[chosen].max()] for task in chosen}
        by_row = (self.labels, truth, self.head, self.head_unknown)
        return Batch(
            self.is_lone,
            [self.names[task] for task in chosen],
            [self.siblings[task] for task in chosen],
            torch.stack([self.distances[task][:, kept][:, :, kept] for task, kept in rows.items()]),
            torch.stack([self.directions[task, kept] for task, kept in rows.items()]),
            *(torch.stack([each[task][..., kept] for task, kept in rows.items()]) for each in by_row),
        )


class _Task(NamedTuple):
    names: np.ndarray
    siblings: np.ndarray
    features: np.ndarray
    """The examples, then the targets."""
    labels: np.ndarray
    truth: np.ndarray


class TaskSource:
    def __init__(self, sets: list[NamedSet], head: Head, reader: Reader, rng: np.random.Generator) -> None:
        self._sets, self._head, self._reader, self._rng = sets, head, reader, rng
        self._columns = columns_of(READS, head.outputs)
        self._means = [np.mean([rows.mean(0) for rows in each.classes], axis=0) for each in sets]

    def batch(self) -> Batch:
        shape = self._shape()
        tasks = [self._task(shape) for _ in range(TASKS_PER_BATCH)]
        size = max(len(task.features) for task in tasks)
        parts = zip(*(self._tensors(task, shape, size) for task in tasks), strict=True)
        names, siblings = [task.names for task in tasks], [task.siblings for task in tasks]
        return Batch(shape.is_lone, names, siblings, *map(torch.stack, parts))

    def _shape(self) -> Shape:
        rng = self._rng
        ways = 5 if rng.random() < 0.25 else log_uniform(2, MOST_WAYS, rng)
        shown = rng.choice([0, 1, rng.uniform(0.2, 0.9)], p=[0.52, 0.33, 0.15])
        shots = 1 if rng.random() < 0.55 else log_uniform(2, 12, rng)
        if rng.random() < 0.12:
            return Shape(ways, shown, shots, LONE_TARGETS, True)
        targets = log_uniform(1, 20, rng) if rng.random() < 0.13 else ways * log_uniform(5, 40, rng)
        return Shape(ways, shown, shots, min(targets, MOST_COUNTED), False)

    def _task(self, shape: Shape) -> _Task:
        rng = self._rng
        source = self._choose_set(shape.ways)
        groups, unused = self._choose_classes(source, shape.ways)
        classes = [rng.permutation(np.concatenate([source.classes[each] for each in group])) for group in groups]
        shots = [min(rng.integers(shape.shots // 2, shape.shots) + 1, len(rows) // 2) for rows in classes]
        shots = np.array(shots) * (rng.random(shape.ways) < shape.shown)
        counts = self._target_counts(shape, np.array([len(rows) for rows in classes]) - shots)
        examples = [rows[:shot] for rows, shot in zip(classes, shots, strict=True)]
        targets = [rows[shot : shot + count] for rows, shot, count in zip(classes, shots, counts, strict=True)]
        labels, truth = np.repeat(np.arange(shape.ways), shots), np.repeat(np.arange(shape.ways), counts)
        if rng.random() < 0.15 and len(truth) > 3:
            targets.append(strangers := self._strangers(unused, log_uniform(1, len(truth) // 2, rng)))
            truth = np.r_[truth, np.full(len(strangers), NO_CLASS)]
        features = np.concatenate([*examples, *targets])
        if rng.random() < 0.4:
            features += self._backgrounds(len(features))
        if rng.random() < 0.06 and len(truth) > 8:
            truth = self._make_runs(features[len(labels) :], truth)
        if len(labels) > 2 * shape.ways and rng.random() < 0.2:
            labels[rng.integers(len(labels))] = rng.choice(labels)
        names = unit(np.stack([source.names[group].mean(0) for group in groups]))
        return _Task(names, source.names, features, labels, truth)

    def _choose_set(self, ways: int) -> NamedSet:
        weights = np.array([each.weight * (len(each.classes) >= ways) for each in self._sets])
        if weights.any() and self._rng.random() > 0.02 * ways:
            return self._sets[self._rng.choice(len(weights), p=weights / weights.sum())]
        parts: list[NamedSet] = []
        for number in self._rng.permutation(len(weights)):  # A task of many classes may span several sets.
            if sum(len(part.classes) for part in parts) < ways:
                parts.append(self._sets[number])
        names, firsts = np.unique(np.concatenate([part.names for part in parts]), axis=0, return_index=True)
        classes = [rows for part in parts for rows in part.classes]
        return NamedSet([classes[n] for n in firsts], names, 1) if len(firsts) >= ways else self._choose_set(ways)

    def _choose_classes(self, source: NamedSet, ways: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The set's classes that make each of the task's, and the images of the others."""
        rng, order = self._rng, self._rng.permutation(len(source.classes))
        if rng.random() < 0.5:  # Those whose names are most like one's.
            order = np.argsort(-source.names @ source.names[order[0]])
            order[:ways] = rng.permutation(order[:ways])
        used = ways if rng.random() > 0.08 else min(len(order), 3 * ways)
        return [order[number:used:ways] for number in range(ways)], [source.classes[n] for n in order[used:]]

    def _target_counts(self, shape: Shape, available: np.ndarray) -> np.ndarray:
        rng, ways = self._rng, shape.ways
        shares = rng.dirichlet(np.full(ways, rng.choice([50, 2, 0.5], p=[0.45, 0.4, 0.15])))
        if rng.random() < 0.33:  # Some classes are absent.
            shares = rng.dirichlet(np.full(ways, 10)) * (rng.permutation(ways) < log_uniform(1, ways - 1, rng))
        shares /= shares.sum()
        total = min(shape.targets, max(1, int(1.5 * (available / (shares + 1e-9)).min())))
        return np.minimum(rng.multinomial(total, shares), available)

    def _strangers(self, unused: list[np.ndarray], count: int) -> np.ndarray:
        rng = self._rng
        classes = unused if unused and rng.random() < 0.6 else self._sets[rng.integers(len(self._sets))].classes
        return self._images(classes, count)

    def _backgrounds(self, count: int) -> np.ndarray:
        """Another set's looks, which make clusters that cross the classes."""
        number = self._rng.integers(len(self._sets))
        return self._rng.uniform(0.2, 0.8) * (self._images(self._sets[number].classes, count) - self._means[number])

    def _images(self, classes: list[np.ndarray], count: int) -> np.ndarray:
        rng = self._rng
        chosen = rng.permutation(len(classes))[: log_uniform(2, 20, rng)]
        return np.stack([classes[number][rng.integers(len(classes[number]))] for number in rng.choice(chosen, count)])

    def _make_runs(self, targets: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Turns the targets into near-copies of a few of them. Returns their new truth."""
        originals = self._rng.choice(self._rng.permutation(len(truth))[: len(truth) // 4], len(truth))
        targets[:] = targets[originals] + 0.2 * (targets - targets.mean(0))
        return truth[originals]

    def _tensors(self, task: _Task, shape: Shape, size: int) -> tuple[Tensor, ...]:
        shots, rows = len(task.labels), len(task.features)
        labels, head = torch.zeros(2, shape.ways, size)
        unknown, truth = torch.zeros(size), torch.full((size,), PADDING)
        labels[task.labels, np.arange(shots)], truth[shots:rows] = 1, torch.from_numpy(task.truth)
        shown, numbers = np.unique(task.labels, return_inverse=True)
        if len(shown) > 1:
            adapted = self._head.adapt(task.features[:shots], numbers.tolist())
            scores = self._head.predict(adapted, task.features[shots:], transductive=not shape.is_lone)
            head[shown, shots:rows] = torch.from_numpy(scores.after.T)
            unknown[shots:rows] = torch.from_numpy(scores.unknown)
        features = torch.zeros(size, len(self._reader.mean))
        features[:rows] = torch.from_numpy(task.features[:, self._columns])
        points = self._reader.points(features)
        return distances(points, points), self._reader.directions(features).half(), labels, truth, head, unknown
