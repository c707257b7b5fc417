"""An image's hottest patches, and what the hottest patches of other images say of them.

A spot like those of flawed images gets hotter. One like those of good images, such as dust or a glint, cools.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

SPOTS = 8
SHARPNESS = 8
LOOK_WEIGHT = 0.12
PRIOR_IMAGES, PRIOR_COSINE = 1.5, 0.3
"""The flawed and the good each count this many images more, whose spots have this cosine with any other."""


class Spots(NamedTuple):
    levels: Tensor
    """[n, SPOTS]: their log heat."""
    patches: Tensor
    """[n, SPOTS, width], whitened directions."""
    looks: Tensor
    """[n, width]: the same of each image's mean patch."""

    def rows(self) -> Tensor:
        return torch.cat([self.levels, self.looks, self.patches.flatten(1)], 1)

    @classmethod
    def of_rows(cls, rows: Tensor, width: int) -> "Spots":
        levels, looks, patches = rows.split([SPOTS, width, SPOTS * width], 1)
        return cls(levels, patches.unflatten(1, (SPOTS, width)), looks)

    def cosines(self, others: "Spots") -> Tensor:
        """[n, SPOTS, m, SPOTS]"""
        # As a batched product, the exported graph would copy `others` for each image.
        products = self.patches.flatten(0, 1) @ others.patches.flatten(0, 1).T
        return products.unflatten(1, (-1, SPOTS)).unflatten(0, (-1, SPOTS))


def leaning(spots: Spots, others: Spots, flawed: Tensor, counts: Tensor) -> Tensor:
    """How much more each spot is like the `flawed` [m] share of `others` than like the rest, [n, SPOTS].

    `counts` [n, m] is 0 where an image would be its own witness.
    """
    kernel, looks = (SHARPNESS * spots.cosines(others)).exp().mean(3), spots.looks @ others.looks.T

    def likeness(weights: Tensor) -> Tensor:
        total = weights.sum(1, keepdim=True) + PRIOR_IMAGES
        density = (kernel * weights[:, None]).sum(2) + PRIOR_IMAGES * math.exp(SHARPNESS * PRIOR_COSINE)
        return (density / total).log() / SHARPNESS + LOOK_WEIGHT * (looks * weights).sum(1, keepdim=True) / total

    return likeness(counts * flawed) - likeness(counts * (1 - flawed))
