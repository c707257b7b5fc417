"""What is kept of the usual class's patches, and how far another patch lies from them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from handful_training.parts.looping import for_each

FAR = 4.0
"""Beyond any cosine distance."""
NEIGHBOURS, NEIGHBOUR_SHARPNESS = 8, 20
"""The memory is cut into this many runs, by example, and a patch is rebuilt from its nearest in each."""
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
    """They count through the patches of all the images."""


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

    def owners(self, drawn: Drawn) -> Tensor:
        return drawn.places // self.size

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
        starts = places // self.size * self.features.shape[1] + (places % self.size + 1) * self.width
        patches = unit(self.features.flatten()[starts[:, None] + torch.arange(self.width, device=starts.device)])
        return Drawn(patches * (best > -1)[:, None], places)

    def distances(self, others: Tensor, left_out: Tensor) -> Tensor:
        """From each patch of each image to the nearest of `others`, but for those `left_out` [images, others]."""

        def measure(row: Tensor, own: Tensor, others: Tensor) -> list[Tensor]:
            return [1 - cosines(unit(vectors_of(row, self.width)[1:]), others, own).amax(1)]

        return for_each(measure, [self.features, left_out], [others])[0]


def vectors_of(row: Tensor, width: int) -> Tensor:
    """One image's mean patch, and then its patches."""
    return row[:-1].unflatten(0, (-1, width))


def coreset(grid: PatchGrid, usual: Tensor, sample: Tensor, count: int) -> Drawn:
    """Half is drawn at random, and half is the patches that `sample` shows worst. An example's lie together."""
    is_drawn = grid.lots() > 1 - count / 2 / grid.size / usual.sum()
    distances = grid.distances(sample, sample.new_zeros(usual.shape[0], 1))
    patches, places = grid.take(torch.where(is_drawn, FAR, distances) - 2 * FAR * (1 - usual[:, None]), count)
    keys = grid.serials().flatten()[places].to(patches.dtype)
    order = torch.where(patches.abs().amax(1) > 0, keys, -1).topk(count)[1]
    return Drawn(patches[order], places[order])


def best_turn(patches: Tensor, turns: Tensor, sample: Tensor, left_out: Tensor | None) -> Tensor:
    """That of `turns` [k, width, width] in which an image's patches fit `sample` best. The first changes nothing."""
    probes = patches[:: patches.shape[0] // PROBES + 1]
    misfits = (1 - cosines(unit(probes @ turns), sample, left_out).amax(2)).square().mean(1)
    return turns[torch.cat([misfits[:1] / TURN_HANDICAP, misfits[1:]]).argmin(0, keepdim=True)][0]


def residuals(patches: Tensor, memory: Tensor, left_out: Tensor | None) -> Tensor:
    """What is left of `patches` [p, width] when a blend of their neighbours is taken away."""
    runs = cosines(patches, memory, left_out).unflatten(1, (NEIGHBOURS, -1))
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
    matrix = identity + scatter / penalty / (rows.square().sum(0).mean() + LEAST_VARIANCE * rows.shape[0])
    scale = matrix.square().sum().sqrt()
    root, inverse_root = matrix / scale, identity
    for _ in range(ROOT_STEPS):
        step = 1.5 * identity - 0.5 * inverse_root @ root
        root, inverse_root = root @ step, step @ inverse_root
    return inverse_root / scale.sqrt()


def cosines(patches: Tensor, others: Tensor, left_out: Tensor | None) -> Tensor:
    products = patches @ others.T
    return products if left_out is None else products - FAR * left_out


def unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=-1)
