"""Fits the default head to a domain: its whitening in closed form, and its gates and critic by meta-training."""

import copy
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from handful.heads.views import READER
from handful_training.backbones.set_head import SetHead
from handful_training.data.episodes import Episode, Rows, log_uniform
from handful_training.data.pool import Pool
from handful_training.data.wide import WideTasks
from handful_training.data.wide_source import WideSource
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights, stored_weights
from handful_training.parts.task import Stage
from handful_training.recipes.config import Config
from handful_training.trunks.specialised import POOLINGS

SHRINKAGE = 4
"""More than in the default model, which has far more images to measure its whitening on."""
GENERAL_ORIGIN_SHARE = 0.25
"""The origin stays this far towards the default's, so that images from other domains still stand out."""
DISCOUNT = 4
"""How far the logits of the network's views are lowered in the head's first fit."""
TASKS_PER_UPDATE, CLIP_NORM, VIEW_RATE, NETWORK_RATE = 2, 1, 1e-2, 1e-4
ARCHIVE_SHARE, ARCHIVE_WAYS, ARCHIVE_EXAMPLES = 0.25, 10, 240
TASKS = WideTasks(
    max_ways=20,
    max_shots=30,
    max_targets=96,
    pooled_share=0,
    outsider_share=0,
    blend_share=0,
    pose_share=0,
    level_share=0,
    foreign_share=0,
)


def widened(config: Config, default_weights: Mapping[str, Tensor]) -> Learner:
    """The default model's head with the config's further views, of which it knows nothing yet."""
    assert config.trunk
    learner = config.new_learner((sum(output.width for output in config.trunk.outputs),))
    reader = {name: own.detach() for name, own in stored_weights(learner).items() if name.startswith(READER)}
    reader[f"{READER}embeddings"].zero_()
    joined = {
        name: torch.cat([default_weights[name], own[len(default_weights[name]) :]]) for name, own in reader.items()
    }
    load_weights(learner, {**default_weights, **joined}, "the default model")
    return learner


@torch.no_grad()
def whiten(learner: Learner, features: Tensor, classes: list[Rows], default_weights: Mapping[str, Tensor]) -> None:
    """Shrink the directions in which the images of one class differ, in this domain."""
    assert isinstance(learner.backbone, SetHead)
    reader, general = learner.backbone.reader, default_weights[f"{READER}mean"]
    reader.calibrate((features[rows] for rows in classes), SHRINKAGE)
    reader.mean[: len(general)].lerp_(general, GENERAL_ORIGIN_SHARE)


def discounted(learner: Learner) -> Learner:
    """A copy for a network that has trained on since the head last did.

    The gates are set by how well the examples predict each other in the first fit. A network that knows them by heart
    would make that fit look flawless.
    """
    learner = copy.deepcopy(learner)
    assert isinstance(learner.backbone, SetHead)
    learner.backbone.shift_first_logits(slice(-len(POOLINGS), None), -DISCOUNT)
    return learner


def meta_train(learner: Learner, config: Config, pool: Pool, seen: list[Rows], steps: Iterable[float]) -> None:
    """One update for each of the `steps`, on images that the network has not seen. `seen` has each class's others."""
    assert config.trunk and isinstance(learner.backbone, SetHead)
    rng, backbone = np.random.default_rng(0), learner.backbone
    source = WideSource(TASKS, [pool], config.trunk.outputs)
    known = [(old, new) for old, new in zip(seen, pool.classes, strict=True) if len(old)]
    networks = [*backbone.gates.parameters(), *learner.critic.parameters()]
    optimizer = torch.optim.Adam([{"params": [backbone.reader.embeddings]}, {"params": networks}], fused=True)
    for done in steps:
        learner.train().zero_grad()
        for group, rate in zip(optimizer.param_groups, (VIEW_RATE, NETWORK_RATE), strict=True):
            group["lr"] = rate * (1 - done)
        for _ in range(TASKS_PER_UPDATE):
            task = pool.task(_from_archive(known, rng)) if rng.random() < ARCHIVE_SHARE else source.draw(rng)
            learner.loss(task, Stage(epoch=0, epochs=1))[0].backward()
        if clip_grad_norm_(learner.parameters(), CLIP_NORM).isfinite():
            optimizer.step()


def _from_archive(known: list[tuple[Rows, Rows]], rng: np.random.Generator) -> Episode:
    """Many examples that the network has learned by heart, and targets that it has not seen."""
    chosen = [known[number] for number in rng.permutation(len(known))[:ARCHIVE_WAYS]]
    shots = log_uniform(ARCHIVE_EXAMPLES // 10, ARCHIVE_EXAMPLES, rng) // len(chosen)
    support = [rng.permutation(seen)[:shots] for seen, _ in chosen]
    return Episode.of(support, [rng.permutation(new)[: TASKS.max_targets // len(chosen)] for _, new in chosen], rng)
