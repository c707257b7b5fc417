"""All that the network knows of images and words: distances between images, and matches between images and words."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from handful.core.records import TrunkOutput
from handful_training.parts.layers import class_moments, identity_like
from handful_training.words.tower import IMAGE_OUTPUTS, TOWER

LOGIT_SCALE = 112.7
"""SigLIP 2's own, from cosines to logits."""
LEAST_VARIANCE_SHARE = 0.05


def _views(siglip: Sequence[str] = (), dinov2: Sequence[str] = ()) -> tuple[TrunkOutput, ...]:
    return (
        *(TrunkOutput(name=IMAGE_OUTPUTS + name, width=768) for name in siglip),
        *(TrunkOutput(name=name, width=384) for name in dinov2),
    )


GROUPS = (
    (TOWER.output,),
    _views(dinov2=["block12.class", "block12.centre", "block12.mean"]),
    _views(["block9.mean", "block9.centre"], ["block9.mean", "block9.spread", "block9.centre"]),
    _views(["block3.mean", "block6.mean"], ["block3.mean", "block6.mean", "block6.spread"]),
)
"""Each gives one distance. They run from what an image means to what it looks like."""
READS = tuple(output for group in GROUPS for output in group)
EDGES = np.cumsum([0, *(sum(output.width for output in group) for group in GROUPS)]).tolist()


class Names(NamedTuple):
    """[..., N] each, and 0 for a class without words."""

    given: Tensor
    nearest: Tensor
    """The cosine with the most similar other name."""
    blankness: Tensor
    """The cosine with words that say nothing."""


class Reader(nn.Module):
    """It has statistics of the training data, and no learned weights."""

    mean: Tensor
    scale: Tensor
    blank: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(EDGES[-1]))
        self.register_buffer("scale", torch.ones(EDGES[-1]) / EDGES[-1] ** 0.5)
        self.register_buffer("blank", torch.zeros(TOWER.output.width))

    def measure(self, classes: Sequence[Tensor], blank_words: Tensor) -> None:
        """After this, two images of a usual class lie at a squared distance of about 2 in each group."""
        variance, self.mean = class_moments(classes)
        parts = variance.split([output.width for output in READS])
        floored = torch.cat([part + LEAST_VARIANCE_SHARE * part.mean() for part in parts])
        widths = torch.cat([torch.full((end - start,), end - start) for start, end in pairwise(EDGES)])
        self.scale, self.blank = (floored * widths).rsqrt(), F.normalize(blank_words.mean(0), dim=0)

    def points(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale

    def directions(self, features: Tensor) -> Tensor:
        """The images in the space of the words."""
        return F.normalize(features[..., : TOWER.output.width], dim=-1)

    def matches(self, directions: Tensor, texts: Tensor) -> Tensor:
        """[..., N, images]: SigLIP's logits, less that of blank words. `texts` has zeros for a class without any."""
        return LOGIT_SCALE * (texts - _given(texts)[..., None] * self.blank) @ directions.mT

    def names(self, texts: Tensor) -> Names:
        cosines = texts @ texts.mT
        return Names(_given(texts), (cosines * (1 - identity_like(cosines))).amax(-1), texts @ self.blank)


def distances(points: Tensor, others: Tensor) -> Tensor:
    """[groups, points, others], squared."""
    groups = []
    for start, end in pairwise(EDGES):
        first, second = points[:, start:end], others[:, start:end]
        groups.append(first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T)
    return torch.stack(groups).clamp(min=0)


def _given(texts: Tensor) -> Tensor:
    return (texts.square().sum(-1) > 0.5).to(texts.dtype)
