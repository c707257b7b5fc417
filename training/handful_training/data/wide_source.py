"""One training task of the wide prior: a shape from `WideTasks`, with its other traits mixed in at random."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from handful.core.records import LEVEL_OUTPUT, PLAIN_OUTPUTS, TrunkOutput
from handful_training.data.distortions import Distorter
from handful_training.data.episodes import NO_CLASS, Episode, log_uniform
from handful_training.data.held_out import HeldOutWhitening
from handful_training.data.pool import Pool
from handful_training.data.wide import WideTasks
from handful_training.parts.task import TaskTensors

CAMERA_MARK = "@"
"""Sets called NAME@ANYTHING hold the same images in the same order, each from its own camera."""
FRAMES_SET = "frames-of-one-photo"
"""A set of this name gives no tasks. Its classes show how the frames of a run differ."""
REAL_CAMERA_SHARE, REAL_FRAME_SHARE, WITHOUT_PLAIN_SHARE, POOLED_IMAGES, CHANNEL_STEP = 0.8, 0.85, 0.03, 6, 16
ALL_OUTSIDERS_SHARE = 0.4


class WideSource:
    def __init__(self, sampler: WideTasks, pools: Sequence[Pool], outputs: Sequence[TrunkOutput]) -> None:
        self.sampler = sampler
        self.outputs = outputs or [TrunkOutput(name="all", width=pools[0].inputs.shape[1])]
        families = defaultdict(list)
        for pool in {pool.name: pool for pool in pools if CAMERA_MARK in pool.name}.values():
            families[pool.name.rpartition(CAMERA_MARK)[0], len(pool.inputs)].append(pool)
        self.cameras = [family for family in families.values() if len(family) > 1]
        self.pools = [pool for pool in pools if CAMERA_MARK not in pool.name and pool.name != FRAMES_SET] or list(pools)
        frames = next((pool for pool in pools if pool.name == FRAMES_SET), None)
        self.shakes = _within_classes(frames) if frames else None
        widths = [output.width for output in self.outputs]
        self.held_out = HeldOutWhitening(self.pools, widths) if sampler.held_out_share else None

    def draw(self, rng: np.random.Generator) -> TaskTensors:
        sampler, distorter = self.sampler, Distorter(self.outputs, rng)

        def happens(share: float) -> bool:
            return rng.random() < share

        pool = pile_pool = self._pooled(rng) if happens(sampler.pooled_share) else self._any(rng)
        is_shifted = happens(sampler.camera_share)
        if is_shifted and self.cameras and happens(REAL_CAMERA_SHARE):
            family = self.cameras[rng.integers(len(self.cameras))]
            first = 0 if happens(0.6) else rng.integers(len(family))
            pool, pile_pool = family[first], family[(first + rng.integers(1, len(family))) % len(family)]
        episode = sampler.draw(pool.classes, rng, training=True)
        if happens(sampler.hard_share):
            episode = _with_hard_examples(episode, pool, rng)
        task = pool.task(episode)
        if pile_pool is not pool:
            task = task._replace(target=pile_pool.inputs[torch.from_numpy(episode.target)])
        elif is_shifted:
            task = distorter.offset(task, self._any(rng))

        is_blended = happens(sampler.blend_share) and (NO_CLASS not in episode.target_labels or happens(0.3))
        if is_blended:
            task = distorter.blended(task, self._any(rng))
        if happens(sampler.pose_share):
            task = distorter.posed(task, self._any(rng))
        if happens(sampler.outsider_share) and not _are_akin(other := self._any(rng), pool):
            task = _with_outsiders(task, other, sampler.max_targets, rng)
        if happens(sampler.run_share):
            shakes = self.shakes if self.shakes is not None and happens(REAL_FRAME_SHARE) else distorter.shakes(pool)
            task = distorter.in_runs(task, shakes, sampler.max_targets)
        is_foreign = happens(sampler.foreign_share)
        if LEVEL_OUTPUT in self.outputs and not is_foreign and happens(sampler.level_share):
            task = distorter.with_levels(task)
        elif happens(WITHOUT_PLAIN_SHARE):
            task = distorter.without(task, PLAIN_OUTPUTS)
        if happens(sampler.mislabel_share):
            task = _with_wrong_labels(task, rng)
        if is_foreign:
            return distorter.as_foreign(task)
        return self.held_out(task, pool) if self.held_out and happens(sampler.held_out_share) else task

    def _any(self, rng: np.random.Generator) -> Pool:
        return self.pools[rng.integers(len(self.pools))]

    def _pooled(self, rng: np.random.Generator) -> Pool:
        """A few images of each class of unrelated sets, the larger ones more often."""
        pools: list[Pool] = []
        for _ in range(log_uniform(3, 16, rng)):
            pool = max((self._any(rng) for _ in range(3)), key=lambda each: len(each.classes))
            pools += [] if any(_are_akin(pool, other) for other in pools) else [pool]
        parts = [pool.inputs[rng.permutation(rows)[:POOLED_IMAGES]] for pool in pools for rows in pool.classes]
        ends = np.cumsum([len(part) for part in parts])
        return Pool("+".join(pool.name for pool in pools), torch.cat(parts), np.split(np.arange(ends[-1]), ends[:-1]))


def _within_classes(pool: Pool) -> Tensor:
    return torch.cat([pool.inputs[rows] - pool.inputs[rows].mean(0) for rows in pool.classes])


def _are_akin(pool: Pool, other: Pool) -> bool:
    return bool(pool.families & other.families)


def _with_hard_examples(episode: Episode, pool: Pool, rng: np.random.Generator) -> Episode:
    """Of each class's images, the examples tend to be those least nearer to its mean than to another's."""
    rows = np.concatenate([episode.support, episode.target])
    labels = np.concatenate([episode.support_labels, episode.target_labels])
    points = pool.inputs[torch.from_numpy(rows)][:, ::CHANNEL_STEP].cpu()
    points = (points - points.mean(0)) / (points.std(0) + 1e-6)
    means = torch.stack([points[labels == label].mean(0) for label in range(episode.ways)])
    distances, own = torch.cdist(points, means).numpy(), labels[:, None] == np.arange(episode.ways)
    ease = np.where(own, np.inf, distances).min(1) - (distances * own).sum(1)
    ease += ease.std() * rng.normal(0, rng.uniform(0.3, 1.5), len(ease))
    for label in range(episode.ways):
        places = np.flatnonzero(labels == label)
        easiest, *others = places[np.argsort(-ease[places])]
        rows[places] = rows[[easiest, *others[::-1]]]  # People start a class with a clear example.
    support, target = np.split(rows, [len(episode.support)])
    return replace(episode, support=support, target=target)


def _with_outsiders(task: TaskTensors, other: Pool, most: int, rng: np.random.Generator) -> TaskTensors:
    size = len(task.target)
    count = size if rng.random() < ALL_OUTSIDERS_SHARE else 1 + rng.binomial(size - 1, rng.uniform(0.02, 0.6))
    among = (
        rng.permutation(len(other.inputs)) if rng.random() < 0.7 else other.classes[rng.integers(len(other.classes))]
    )
    outsiders = other.inputs[torch.from_numpy(among[:count])]
    target = torch.cat([outsiders, task.target[count:]])
    labels = torch.cat([task.target_labels.new_full([len(outsiders)], NO_CLASS), task.target_labels[count:]])
    order = torch.from_numpy(rng.permutation(len(target))[:most])
    return task._replace(target=target[order], target_labels=labels[order])


def _with_wrong_labels(task: TaskTensors, rng: np.random.Generator) -> TaskTensors:
    """Examples move only between classes that have others, so that the mistake can be seen."""
    labels, wrong = task.support_labels.clone(), task.mislabelled.clone()
    for _ in range(1 + rng.binomial(len(labels), rng.choice([0, 0, 0.04, 0.1]))):
        candidates = np.flatnonzero((labels * ~wrong[:, None]).sum(0).cpu() > 1)
        if len(candidates) < 2:
            break
        source, destination = rng.choice(candidates, 2, replace=False)
        row = rng.choice(np.flatnonzero((labels[:, source].bool() & ~wrong).cpu()))
        labels[row, source], labels[row, destination], wrong[row] = 0, 1, True
    return task._replace(support_labels=labels, mislabelled=wrong)
