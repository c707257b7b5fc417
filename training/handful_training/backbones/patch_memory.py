"""The memory bank of normal patches, and the distance of another patch from it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from handful_training.parts.looping import for_each

FAR = 4.0
"""Larger than any cosine distance."""
NEIGHBOURS, NEIGHBOUR_SHARPNESS = 8, 20
"""The memory is cut into this many runs, by example, and a patch is rebuilt from its nearest in each."""
PRIORITY_LEVELS, GOLDEN_STEP = 2**20, 648055
"""Multiples of the step, modulo the levels, form a golden-ratio sequence: evenly spread, with no repeats."""
PROBES = 64
ROTATION_MARGIN = 1.15
"""A rotation must fit this much better than the unrotated image."""
ROOT_STEPS, MIN_VARIANCE = 14, 1e-6


class PatchSample(NamedTuple):
    patches: Tensor
    """[count, width]. Zero where there were too few."""
    places: Tensor
    """Each patch's index among the patches of all the images."""


class PatchGrid:
    """Rows of features from the trunk "patches"."""

    def __init__(self, features: Tensor, width: int) -> None:
        self.features, self.width, self.size = features, width, features.shape[1] // width - 1

    @property
    def folds(self) -> Tensor:
        return self.features[:, -1:]

    @property
    def means(self) -> Tensor:
        return self.features[:, : self.width]

    def owners(self, sample: PatchSample) -> Tensor:
        return sample.places // self.size

    def serials(self) -> Tensor:
        """A number for each patch, image by image, which does not depend on the order in which the images came."""
        ranks = (self.features[:, :1] > self.features[:, 0]).sum(1, keepdim=True)
        return ranks * self.size + torch.arange(self.size, device=ranks.device)

    def random_priorities(self) -> Tensor:
        """A pseudo-random number from 0 to 1 for each patch. There are no ties, which runtimes break differently."""
        return (self.serials() * GOLDEN_STEP % PRIORITY_LEVELS).to(self.features.dtype) / PRIORITY_LEVELS

    def take(self, priorities: Tensor, count: int) -> PatchSample:
        """The `count` patches of highest priority, leaving out any with a priority under -1."""
        best, places = torch.cat([priorities.flatten(), priorities.new_full((count,), -FAR)]).topk(count)
        places = torch.where(best > -1, places, places[:1])
        starts = places // self.size * self.features.shape[1] + (places % self.size + 1) * self.width
        patches = unit(self.features.flatten()[starts[:, None] + torch.arange(self.width, device=starts.device)])
        return PatchSample(patches * (best > -1)[:, None], places)

    def distances(self, others: Tensor, left_out: Tensor) -> Tensor:
        """From each patch of each image to the nearest of `others`, but for those `left_out` [images, others]."""

        def measure(row: Tensor, own: Tensor, others: Tensor) -> list[Tensor]:
            return [1 - masked_cosines(unit(vectors_of(row, self.width)[1:]), others, own).amax(1)]

        return for_each(measure, [self.features, left_out], [others])[0]


def vectors_of(row: Tensor, width: int) -> Tensor:
    """One image's mean patch, and then its patches."""
    return row[:-1].unflatten(0, (-1, width))


def coreset(grid: PatchGrid, is_normal: Tensor, sample: Tensor, count: int) -> PatchSample:
    """Half are random patches, and half are those farthest from `sample`. The result is grouped by example."""
    is_drawn = grid.random_priorities() > 1 - count / 2 / grid.size / is_normal.sum()
    distances = grid.distances(sample, sample.new_zeros(is_normal.shape[0], 1))
    patches, places = grid.take(torch.where(is_drawn, FAR, distances) - 2 * FAR * (1 - is_normal[:, None]), count)
    keys = grid.serials().flatten()[places].to(patches.dtype)
    order = torch.where(patches.abs().amax(1) > 0, keys, -1).topk(count)[1]
    return PatchSample(patches[order], places[order])


def best_rotation(patches: Tensor, rotations: Tensor, sample: Tensor, left_out: Tensor | None) -> Tensor:
    """The one of `rotations` [k, width, width] in which the patches fit `sample` best. The first is the identity."""
    probes = patches[:: patches.shape[0] // PROBES + 1]
    misfits = (1 - masked_cosines(unit(probes @ rotations), sample, left_out).amax(2)).square().mean(1)
    return rotations[torch.cat([misfits[:1] / ROTATION_MARGIN, misfits[1:]]).argmin(0, keepdim=True)][0]


def residuals(patches: Tensor, memory: Tensor, left_out: Tensor | None) -> Tensor:
    """What is left of `patches` [p, width] when a blend of their neighbours is taken away."""
    runs = masked_cosines(patches, memory, left_out).unflatten(1, (NEIGHBOURS, -1))
    nearest = runs.argmax(2, keepdim=True)
    shares = (NEIGHBOUR_SHARPNESS * runs.gather(2, nearest)).softmax(1)
    neighbours = memory[nearest[..., 0] + runs.shape[2] * torch.arange(NEIGHBOURS, device=memory.device)]
    return patches - (shares.mT @ neighbours)[:, 0]


def whitener(rows: Tensor, penalty: float) -> Tensor:
    """Shrinks the directions in which `rows` vary: (1 + their covariance / (penalty * its mean variance)) ** -0.5.

    ONNX has no eigenvectors, so the root is Newton and Schulz's iteration.
    """
    identity = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
    scatter = rows.T @ rows
    matrix = identity + scatter / penalty / (rows.square().sum(0).mean() + MIN_VARIANCE * rows.shape[0])
    scale = matrix.square().sum().sqrt()
    root, inverse_root = matrix / scale, identity
    for _ in range(ROOT_STEPS):
        step = 1.5 * identity - 0.5 * inverse_root @ root
        root, inverse_root = root @ step, step @ inverse_root
    return inverse_root / scale.sqrt()


def masked_cosines(patches: Tensor, others: Tensor, left_out: Tensor | None) -> Tensor:
    products = patches @ others.T
    return products if left_out is None else products - FAR * left_out


def unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=-1)
