"""What is kept of the usual class's patches, and how far another patch lies from them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FAR = 4.0
"""Beyond any cosine distance."""
NEIGHBOURS, NEIGHBOUR_SHARPNESS = 8, 20
"""The memory is cut into this many runs, by example, and a patch is rebuilt from its nearest in each."""
CLASS_SLICES, CORESET_SLICES, HEAT_SLICES = 20, 16, 64
"""The examples' patches are compared a slice at a time, which bounds the memory. Were two counts equal, ONNX Runtime
would keep every slice from one pass for the other."""
LOTS, GOLDEN_STEP = 2**20, 648055
"""Steps of this share of a circle spread evenly, and never land twice on one place."""
PROBES = 64
TURN_HANDICAP = 1.15
"""A turn must fit this much better than the image as it is."""
ROOT_STEPS, LEAST_VARIANCE = 14, 1e-6


class Drawn(NamedTuple):
    patches: Tensor
    """[count, width]. Zero where there were too few."""
    places: Tensor


class PatchGrid:
    """Rows of features [n, (1 + patches) * width]. Each starts with its patches' mean."""

    def __init__(self, features: Tensor, width: int) -> None:
        self.features, self.width, self.size = features, width, features.shape[1] // width - 1

    @property
    def means(self) -> Tensor:
        return self.features[:, : self.width]

    @property
    def numbers(self) -> Tensor:
        return torch.arange(self.features.shape[0], device=self.features.device)

    def slices(self, count: int) -> list[slice]:
        step = math.ceil(self.size / count)
        return [slice(first * self.width, (first + step) * self.width) for first in range(1, self.size + 1, step)]

    def part(self, columns: slice) -> Tensor:
        return self.features[:, columns].unflatten(1, (-1, self.width))

    def at(self, places: Tensor) -> Tensor:
        """Places count through the patches of all the images."""
        return unit(self.features.reshape(-1, self.width)[places + places // self.size + 1])

    def in_each(self, places: Tensor) -> Tensor:
        return self.at(self.numbers[:, None] * self.size + places)

    def serials(self) -> Tensor:
        """A number for each patch, image by image, which does not depend on the order in which the images came."""
        ranks = (self.features[:, :1] > self.features[:, 0]).sum(1, keepdim=True)
        return ranks * self.size + torch.arange(self.size, device=ranks.device)

    def lots(self) -> Tensor:
        """From 0 to 1. They have no ties, which each runtime would break in its own way."""
        return (self.serials() * GOLDEN_STEP % LOTS).to(self.features.dtype) / LOTS

    def take(self, merits: Tensor, count: int) -> Drawn:
        """The best patches, but none with a merit under -1."""
        best, places = torch.cat([merits.flatten(), merits.new_full((count,), -FAR)]).topk(count)
        places = torch.where(best > -1, places, places[:1])
        return Drawn(self.at(places) * (best > -1)[:, None], places)

    def distances(self, patches: Tensor, slices: int, left_out: Tensor | None = None) -> Tensor:
        """From each patch of each image to the nearest of `patches`, but for those `left_out` [images, patches]."""
        nearest = [cosines(unit(self.part(columns)), patches, left_out).amax(2) for columns in self.slices(slices)]
        return 1 - torch.cat(nearest, 1)


def coreset(grid: PatchGrid, usual: Tensor, sample: Tensor, count: int) -> Drawn:
    """Half is drawn at random, and half is the patches that `sample` shows worst. An example's lie together."""
    is_drawn = grid.lots() > 1 - count / 2 / grid.size / usual.sum()
    merits = torch.where(is_drawn, FAR, grid.distances(sample, CORESET_SLICES)) - 2 * FAR * (1 - usual[:, None])
    patches, places = grid.take(merits, count)
    keys = grid.serials().flatten()[places].to(patches.dtype)
    order = torch.where(patches.abs().amax(1) > 0, keys, -1).topk(count)[1]
    return Drawn(patches[order], places[order])


def best_turns(grid: PatchGrid, turns: Tensor, sample: Tensor, left_out: Tensor | None) -> Tensor:
    """For each image, that of `turns` [k, width, width] which fits `sample` best. The first leaves it as it is."""
    probes = grid.in_each(torch.arange(0, grid.size, grid.size // PROBES + 1, device=turns.device))
    misfits = [(1 - cosines(unit(probes @ turn), sample, left_out).amax(2)).square().mean(1) for turn in turns]
    return turns[torch.stack([misfits[0] / TURN_HANDICAP, *misfits[1:]], 1).argmin(1)]


def residuals(patches: Tensor, memory: Tensor, left_out: Tensor | None) -> Tensor:
    """What is left of `patches` [n, p, width] when a blend of their neighbours is taken away."""
    runs = cosines(patches, memory, left_out).unflatten(2, (NEIGHBOURS, -1))
    nearest = runs.argmax(3, keepdim=True)
    shares = (NEIGHBOUR_SHARPNESS * runs.gather(3, nearest)).softmax(2)
    neighbours = memory[nearest[..., 0] + runs.shape[3] * torch.arange(NEIGHBOURS, device=memory.device)]
    return patches - (shares.mT @ neighbours)[:, :, 0]


def whitener(rows: Tensor, penalty: float) -> Tensor:
    """Shrinks the directions in which `rows` vary: (1 + their covariance / (penalty * its mean variance)) ** -0.5.

    ONNX has no eigenvectors, so the root is Newton and Schulz's iteration.
    """
    identity = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
    scatter = rows.T @ rows
    matrix = identity + scatter / penalty / (rows.square().sum(0).mean() + LEAST_VARIANCE * rows.shape[0])
    scale = matrix.square().sum().sqrt()
    root, inverse_root = matrix / scale, identity
    for _ in range(ROOT_STEPS):
        step = 1.5 * identity - 0.5 * inverse_root @ root
        root, inverse_root = root @ step, step @ inverse_root
    return inverse_root / scale.sqrt()


def cosines(patches: Tensor, others: Tensor, left_out: Tensor | None) -> Tensor:
    products = patches @ others.T
    return products if left_out is None else products - FAR * left_out[:, None]


def unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=-1)
