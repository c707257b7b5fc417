"""Tasks of every shape that users bring: any classes and shots, imbalanced piles, strangers and wrong labels.

A stranger is a target that belongs to none of the task's classes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from handful_training.data.episodes import Episode, Rows, choose, deal, log_uniform, spread_evenly
from handful_training.data.sampler import TasksSection
from handful_training.parts.component import Layout

SMALL_PILE, ORDINARY_PILE, LARGE_CLASS, MAX_RARE = 10, 20, 100, 6
PILE_SHARES = {"even": 0.28, "skewed": 0.32, "absent": 0.2, "dominated": 0.1, "one class": 0.1}
SKEWED_CONCENTRATIONS, PRESENT_CONCENTRATION = (0.5, 1.0, 2.0, 4.0), 8.0
"""The parameters of the Dirichlet distributions that spread a pile over its classes. Lower is more imbalanced."""
EQUAL_SHOTS_SHARE = 0.5
MIN_TO_MERGE = 4
# Ranges, from which a task draws evenly.
STRANGERS_IN_PILE, DOMINANT_IN_PILE, LOOKS_IN_CLASS = (0.05, 0.6), (0.7, 0.97), (1.3, 2.5)


class AnyShapeTasks(TasksSection):
    """Each `_share` is the share of tasks that have that trait."""

    kind: Literal["any-shape"] = "any-shape"
    one_shape: ClassVar[bool] = False
    rotate: ClassVar[bool] = False
    max_ways: int = Field(default=20, ge=2)
    max_shots: int = Field(default=20, ge=1)
    max_targets: int = Field(default=300, ge=1)
    one_shot_share: float = Field(default=0.35, ge=0, le=1)
    small_pile_share: float = Field(default=0.12, ge=0, le=1)
    stranger_share: float = Field(default=0.3, ge=0, le=1)
    mislabel_share: float = Field(default=0.15, ge=0, le=1)
    flooded_share: float = Field(default=0.6, ge=0, le=1)
    """Among tasks whose first class is large: it fills the pile, apart from a few images of each other class."""
    merged_share: float = Field(default=0, ge=0, le=1)
    """Tasks with multimodal classes, made by merging classes of the set."""

    @property
    def min_classes(self) -> int:
        return 2

    @property
    def min_images(self) -> int:
        return 2

    def layout(self, input_shape: tuple[int, ...]) -> Layout:
        return Layout(input_shape, self.max_ways, self.max_shots, self.max_targets)

    def draw(self, classes: Sequence[Rows], rng: np.random.Generator, *, training: bool) -> Episode:
        with_strangers = len(classes) > 2 and rng.random() < self.stranger_share
        if training and not with_strangers and len(classes) >= MIN_TO_MERGE and rng.random() < self.merged_share:
            classes = _merge(classes, rng)
        # The larger of two draws, or sets of few classes would give mostly two-way tasks.
        ways = max(log_uniform(2, min(self.max_ways, len(classes) - with_strangers), rng) for _ in range(2))
        stranger_classes = log_uniform(1, min(len(classes) - ways, self.max_ways), rng) if with_strangers else 0
        chosen = choose(classes, ways + stranger_classes, rng)

        # At least half of each class is left for targets.
        shots = np.minimum(self._shots(ways, rng), [len(rows) // 2 for rows in chosen[:ways]])
        targets = self._pile_size(rng)
        strangers = rng.binomial(targets - 1, rng.uniform(*STRANGERS_IN_PILE)) if with_strangers else 0
        pile = _pile(targets - strangers, ways, rng)
        if min(len(chosen[0]), self.max_targets) >= LARGE_CLASS and rng.random() < self.flooded_share:
            pile = rng.integers(1, rng.integers(2, MAX_RARE + 1), ways, endpoint=True)
            pile[0] = max(1, self.max_targets - strangers - pile[1:].sum())
        episode = deal(chosen[:ways], shots, pile, rng)
        if strangers:
            episode = episode.with_strangers(rng.permutation(np.concatenate(chosen[ways:]))[:strangers], rng)
        return _mislabel(episode, shots, rng) if rng.random() < self.mislabel_share else episode

    def _shots(self, ways: int, rng: np.random.Generator) -> list[int]:
        if rng.random() < self.one_shot_share:
            return [1] * ways
        most = log_uniform(min(2, self.max_shots), self.max_shots, rng)
        return [most] * ways if rng.random() < EQUAL_SHOTS_SHARE else [log_uniform(1, most, rng) for _ in range(ways)]

    def _pile_size(self, rng: np.random.Generator) -> int:
        small = min(SMALL_PILE, self.max_targets)
        if rng.random() < self.small_pile_share:
            return log_uniform(1, small, rng)
        return log_uniform(min(ORDINARY_PILE, self.max_targets), self.max_targets, rng)


def _merge(classes: Sequence[Rows], rng: np.random.Generator) -> list[Rows]:
    groups = np.array_split(rng.permutation(len(classes)), max(2, int(len(classes) / rng.uniform(*LOOKS_IN_CLASS))))
    return [np.concatenate([classes[number] for number in group]) for group in groups]


def _pile(targets: int, ways: int, rng: np.random.Generator) -> Rows:
    """How many targets each class gives."""
    shares = np.zeros(ways)
    match rng.choice(list(PILE_SHARES), p=list(PILE_SHARES.values())):
        case "even":
            return rng.permutation(spread_evenly(targets, ways))
        case "skewed":
            shares = rng.dirichlet(np.full(ways, rng.choice(SKEWED_CONCENTRATIONS)))
        case "absent":
            present = log_uniform(1, ways - 1, rng)
            shares[:present] = rng.dirichlet(np.full(present, PRESENT_CONCENTRATION))
        case "dominated":
            shares[0] = rng.uniform(*DOMINANT_IN_PILE)
            shares[1:] = (1 - shares[0]) / (ways - 1)
        case "one class":
            shares[0] = 1
    return rng.permutation(rng.multinomial(targets, shares))


def _mislabel(episode: Episode, shots: Rows, rng: np.random.Generator) -> Episode:
    """Move one support image between two classes that have other examples, so that the mistake can be seen."""
    candidates = np.flatnonzero(shots > 1)
    if len(candidates) < 2:
        return episode
    right, wrong = rng.choice(candidates, 2, replace=False)
    position = int(rng.choice(np.flatnonzero(episode.support_labels == right)))
    labels = episode.support_labels.copy()
    labels[position] = wrong
    return replace(episode, support_labels=labels, mislabelled=position)
