"""The shapes of the default model's training tasks: which images are examples, and which fill the pile."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from handful_training.data.episodes import Episode, Rows, choose, log_uniform, spread_evenly
from handful_training.data.sampler import TasksSection
from handful_training.parts.component import Layout

GROUPINGS = {"plain": 0.67, "few looks": 0.07, "many looks": 0.11, "everything else": 0.15}
PILES = {"even": 0.27, "skewed": 0.2, "long tail": 0.15, "absent": 0.24, "dominated": 0.07, "one class": 0.07}
SMALL_PILE, ORDINARY_PILE, ORDINARY_SHOTS, MOST_EXAMPLES, MOST_PAIRS = 12, 30, 24, 320, 24_000
MIN_TO_GROUP = 4


def share(default: float) -> float:
    return Field(default=default, ge=0, le=1)


class WideTasks(TasksSection):
    """Each `_share` is the share of tasks that have that trait. The traits are drawn independently."""

    kind: Literal["wide"] = "wide"
    one_shape: ClassVar[bool] = False
    rotate: ClassVar[bool] = False
    min_classes: ClassVar[int] = 2
    min_images: ClassVar[int] = 2
    max_ways: int = Field(default=250, ge=2)
    max_shots: PositiveInt = 200
    max_targets: PositiveInt = 512
    one_shot_share: float = share(0.42)
    small_pile_share: float = share(0.07)
    sampled_share: float = share(0.18)
    """The examples are a sample of the pile, so a large class has more."""
    stranger_share: float = share(0.14)
    """Strangers from other classes of the same set."""
    mislabel_share: float = share(0.2)
    # These change the features, so only training has them.
    pooled_share: float = share(0.015)
    """The classes come from several sets, which makes tasks of very many."""
    hard_share: float = share(0.08)
    """The examples are those that a simple model finds hardest."""
    outsider_share: float = share(0.13)
    """Strangers from another set, which may be the whole pile."""
    camera_share: float = share(0.15)
    """The pile is from another camera."""
    run_share: float = share(0.17)
    """The pile is runs of near-copies."""
    blend_share: float = share(0.3)
    """Another set's features are blended in, as clusters or backgrounds."""
    pose_share: float = share(0.22)
    """The images vary smoothly along a few directions that say nothing of the class, as with pose or lighting."""
    level_share: float = share(0.05)
    """The images are deep, and their level may or may not tell the classes apart."""
    foreign_share: float = share(0.12)
    """The head gets a few views and is not told which, as with another encoder's features."""
    held_out_share: float = share(0)
    """The views are whitened by the other sets alone, as those of a new domain are."""

    def layout(self, input_shape: tuple[int, ...]) -> Layout:
        return Layout(input_shape, self.max_ways, self.max_shots, self.max_targets)

    def draw(self, classes: Sequence[Rows], rng: np.random.Generator, *, training: bool) -> Episode:
        classes, spare = choose(classes, len(classes), rng), []
        if len(classes) > 2 and rng.random() < self.stranger_share:
            held_out = log_uniform(1, min(len(classes) - 2, max(1, len(classes) // 2)), rng)
            classes, spare = classes[held_out:], classes[:held_out]
        grouping = _one_of(GROUPINGS, rng) if len(classes) >= MIN_TO_GROUP else "plain"
        classes = [rng.permutation(rows) for rows in self._grouped(classes, grouping, rng)]
        sizes = np.array([len(rows) for rows in classes])
        pile = self._pile(sizes, grouping, rng)
        shots = self._shots(pile, grouping, rng).clip(1, np.minimum(self.max_shots, 2 * sizes // 3))
        support = [rows[:count] for rows, count in zip(classes, shots, strict=True)]
        target = [rows[start : start + count] for rows, start, count in zip(classes, shots, pile, strict=True)]
        episode = Episode.of(support, target, rng)
        if spare:
            count = 1 + rng.binomial(len(episode.target), rng.uniform(0.05, 0.8))
            episode = episode.with_strangers(rng.permutation(np.concatenate(spare))[:count], rng)
        kept = slice(self.max_targets)
        return replace(episode, target=episode.target[kept], target_labels=episode.target_labels[kept])

    def _grouped(self, classes: list[Rows], grouping: str, rng: np.random.Generator) -> list[Rows]:
        """With "everything else", that class is the first."""
        most = min(self.max_ways, len(classes))
        if grouping == "plain":
            # The larger of two draws, or sets of few classes would give mostly two-way tasks.
            return classes[: max(log_uniform(2, most, rng), log_uniform(2, int(1.5 * most), rng))][:most]
        if grouping == "everything else":
            rare = log_uniform(1, min(5, most - 1, len(classes) - 2), rng)
            return [np.concatenate(classes[rare : rare + log_uniform(4, 40, rng)]), *classes[:rare]]
        looks = rng.uniform(1.3, 2.5) if grouping == "few looks" else rng.uniform(2, 12)
        ways = log_uniform(2, max(2, min(most, int(len(classes) / looks))), rng)
        groups = np.array_split(np.arange(min(len(classes), round(ways * looks) + 1)), ways)
        return [np.concatenate([classes[number] for number in group]) for group in groups]

    def _pile(self, sizes: Rows, grouping: str, rng: np.random.Generator) -> Rows:
        """How many targets each class would give."""
        ways = len(sizes)
        most = min(self.max_targets, MOST_PAIRS // ways, int(sizes.sum()))
        if rng.random() < self.small_pile_share:
            targets = log_uniform(1, min(SMALL_PILE, most), rng)
        else:
            targets = log_uniform(min(max(ORDINARY_PILE, 2 * ways), most), most, rng)
        kind = "dominated" if grouping == "everything else" and rng.random() < 0.8 else _one_of(PILES, rng)
        shares = np.zeros(ways)
        match kind:
            case "even":
                return rng.permutation(spread_evenly(targets, ways))
            case "skewed":
                shares = rng.dirichlet(np.full(ways, rng.choice([0.5, 1, 2, 4])))
            case "long tail":
                shares = rng.permutation(np.arange(1, ways + 1) ** -rng.uniform(0.6, 1.6))
            case "absent":
                present = rng.choice(ways, rng.integers(1, ways), replace=False)
                shares[present] = rng.dirichlet(np.full(len(present), 8.0))
            case "dominated":
                largest = max(log_uniform(min(ORDINARY_PILE, most), most, rng) for _ in range(2))
                return np.array([largest, *(rng.poisson(log_uniform(1, 12, rng)) for _ in range(ways - 1))])
            case "one class":
                shares[rng.integers(ways)] = 1
        counts = rng.multinomial(targets, shares / shares.sum())
        # A small set must keep the pile's proportions, so the pile shrinks as a whole.
        return np.ceil(counts * min(1, 1.2 * (sizes / counts.clip(min=1)).min())).astype(int)

    def _shots(self, pile: Rows, grouping: str, rng: np.random.Generator) -> Rows:
        ways = len(pile)
        most = log_uniform(2, self.max_shots if rng.random() < 0.1 else ORDINARY_SHOTS, rng)
        most = max(1, min(most, MOST_EXAMPLES // ways))
        if grouping == "everything else":
            return np.array([log_uniform(4, 60, rng), *(log_uniform(1, 6, rng) for _ in range(ways - 1))])
        if rng.random() < self.sampled_share:
            return 1 + rng.binomial(pile, min(rng.uniform(0.03, 0.5), MOST_EXAMPLES / (pile.sum() + 1)))
        if grouping == "many looks":
            most = max(most, log_uniform(2, ORDINARY_SHOTS, rng))
        elif rng.random() < self.one_shot_share:
            return np.ones(ways, int)
        return np.array([most] * ways if rng.random() < 0.6 else [log_uniform(1, most, rng) for _ in range(ways)])


def _one_of(shares: dict[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))
