"""An image's spots, which are its hottest patches, and their comparison with the spots of other images.

A spot gains heat if it resembles those of defective images, and loses heat if it resembles those of good ones.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

SPOTS = 8
SHARPNESS = 8
MEAN_PATCH_WEIGHT = 0.12
PRIOR_IMAGES, PRIOR_COSINE = 1.5, 0.3
"""A prior: both groups get this many extra images, whose spots have this cosine with every spot."""


class Spots(NamedTuple):
    log_heat: Tensor
    """[n, SPOTS]"""
    patches: Tensor
    """[n, SPOTS, width], whitened directions."""
    mean_patches: Tensor
    """[n, width]: the whitened direction of each image's mean patch."""

    def rows(self) -> Tensor:
        return torch.cat([self.log_heat, self.mean_patches, self.patches.flatten(1)], 1)

    @classmethod
    def of_rows(cls, rows: Tensor, width: int) -> "Spots":
        log_heat, mean_patches, patches = rows.split([SPOTS, width, SPOTS * width], 1)
        return cls(log_heat, patches.unflatten(1, (SPOTS, width)), mean_patches)

    def cosines(self, others: "Spots") -> Tensor:
        """[n, SPOTS, m, SPOTS]"""
        # As a batched product, the exported graph would copy `others` for each image.
        products = self.patches.flatten(0, 1) @ others.patches.flatten(0, 1).T
        return products.unflatten(1, (-1, SPOTS)).unflatten(0, (-1, SPOTS))


def defect_affinity(spots: Spots, others: Spots, defective: Tensor, counts: Tensor) -> Tensor:
    """[n, SPOTS]: each spot's similarity to the defective images of `others`, minus that to the good ones.

    `defective` [m] holds probabilities. `counts` [n, m] is 0 where an image would be compared with itself.
    """
    kernel, mean_patches = (SHARPNESS * spots.cosines(others)).exp().mean(3), spots.mean_patches @ others.mean_patches.T

    def similarity(weights: Tensor) -> Tensor:
        total = weights.sum(1, keepdim=True) + PRIOR_IMAGES
        density = (kernel * weights[:, None]).sum(2) + PRIOR_IMAGES * math.exp(SHARPNESS * PRIOR_COSINE)
        overall = (mean_patches * weights).sum(1, keepdim=True)
        return (density / total).log() / SHARPNESS + MEAN_PATCH_WEIGHT * overall / total

    return similarity(counts * defective) - similarity(counts * (1 - defective))
