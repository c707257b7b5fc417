"""Harder tasks from easy sets, by blending in the features of another set.

Specialist images often cluster by patient, plot or lighting, and not by class. Few training sets do, so a critic that
learns from them alone trusts every cluster. Blended features bring clusters that say nothing of the labels.
"""

import numpy as np
import torch

from handful_training.data.episodes import choose
from handful_training.data.pool import Pool
from handful_training.parts.layers import split_views
from handful_training.parts.task import TaskTensors

ANGLES, VIEW_SPREAD, MAX_ANGLE = (0.3, 1.0), 0.25, 1.35
"""In radians. At 0 a view is unchanged, and at a right angle it is replaced by the other set's."""
MAX_CLASSES = 8
MIN_SPREAD = 1e-6


def blend(task: TaskTensors, other: Pool, views: int, rng: np.random.Generator) -> TaskTensors:
    """Each view keeps its mean and its spread, so that neither reveals the blend."""
    own = split_views(torch.cat([task.support, task.target]), views)
    classes = choose(other.classes, min(len(other.classes), int(rng.integers(2, MAX_CLASSES + 1))), rng)
    rows = np.resize(rng.permutation(np.concatenate(classes)), len(own))
    foreign = split_views(other.inputs[torch.from_numpy(rng.permutation(rows))].to(own.device), views)

    mean = own.mean(0)
    own, foreign = own - mean, foreign - foreign.mean(0)
    own_spread, foreign_spread = (part.square().sum(2).sum(0)[:, None].sqrt() for part in (own, foreign))
    angles = own.new_tensor(rng.normal(rng.uniform(*ANGLES), VIEW_SPREAD, (views, 1))).clamp(0, MAX_ANGLE)
    blended = mean + own * angles.cos() + foreign * (angles.sin() * own_spread / (foreign_spread + MIN_SPREAD))
    support, target = blended.flatten(1).split([len(task.support), len(task.target)])
    return task._replace(support=support, target=target)
