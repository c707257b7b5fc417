"""The offset between a pile and its support, as from another camera, and the origins that take it away."""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.parts.layers import GAIN, columns

OFFSET_MEASURES = 6
MIN_MASS, MIN_SPREAD, HALF_WEIGHT_PILE = 1e-3, 0.01, 4


class Shares(NamedTuple):
    """Three weighted means of the n points."""

    pile: Tensor
    matched: Tensor
    """The support, with its classes in the proportions that the pile seems to have."""
    even: Tensor
    """The support, with equal classes."""


class Origins(NamedTuple):
    """The support is measured from one origin, and the pile from another. Each is a weighted sum of the n points."""

    weights: Tensor
    """[2, n]"""
    products: Tensor
    """[2, n]: the origins' inner products with the points."""
    sides: Tensor
    """[n, 2], one-hot: whether each point is of the support or of the pile."""

    def of_own(self, products: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self._moved(products, lengths, self.sides)

    def of_new(self, products: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """A new image is taken to be like the pile."""
        return self._moved(products, lengths, torch.stack([torch.zeros_like(lengths), torch.ones_like(lengths)], 1))

    def _moved(self, products: Tensor, lengths: Tensor, sides: Tensor) -> tuple[Tensor, Tensor]:
        squares = (self.products * self.weights).sum(1)
        lengths = lengths + ((squares - 2 * products @ self.weights.T) * sides).sum(1)
        products = products - sides @ self.products
        return products - products @ self.weights.T @ self.sides.T, lengths.clamp(min=0)


def shares_of(labels: Tensor, masses: Tensor, in_pile: Tensor) -> Shares:
    pile, members = masses * in_pile, labels * (masses * (1 - in_pile))[:, None]
    members, sizes = members / (members.sum(0) + MIN_MASS), pile @ labels + MIN_MASS
    return Shares(pile / pile.sum(), members @ (sizes / sizes.sum()), members.mean(1))


def choose_origins(products: Tensor, shares: Shares, in_pile: Tensor, settings: Tensor) -> Origins:
    """The settings say how far to move the common origin to the pile, and how much of which offset to take away."""
    centring, removal, evenness = (2 * settings - settings.new_tensor([0, 1, 0])).sigmoid().unbind()
    trust = 1 / (1 + HALF_WEIGHT_PILE * shares.pile.square().sum())
    offset = trust * removal * (shares.pile - torch.lerp(shares.matched, shares.even, evenness))
    common = trust * centring * (shares.pile - offset)
    weights = torch.stack([common, common + offset])
    return Origins(weights, weights @ products, torch.stack([1 - in_pile, in_pile], 1))


@torch.no_grad()
def offset_measures(products: Tensor, lengths: Tensor, shares: Shares) -> Tensor:
    """[views, OFFSET_MEASURES]: the offset's size and direction, and the spread on either side of it."""
    means = torch.stack(list(shares))
    between = means @ (products @ means.T)
    pile, matched, even = between[:, 0, 0], between[:, 1, 1], between[:, 2, 2]
    offset, even_offset = pile + matched - 2 * between[:, 0, 1], pile + even - 2 * between[:, 0, 2]
    # A change of camera leaves the pile at right angles to the classes. A change of proportions does not.
    along_classes = between[:, 0, 1] - between[:, 0, 2] - between[:, 1, 2] + even
    sizes = columns(offset, even_offset, lengths @ shares.pile - pile, lengths @ shares.even - even, pile)
    return torch.cat([(sizes.clamp(min=0) + MIN_SPREAD).log() + 1, GAIN * GAIN * along_classes[:, None]], 1)
