"""Near-copies, such as the frames of a video. Together they count as one image, and none vouches for another."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from handful_training.similarity.points import ROUNDING, Frame

MOST_REACH, USUAL_SHARPNESS = 0.5, 8
"""Distances are in units of that between two typical examples."""
ITSELF = 1e-3
"""Within about this distance, two points are the same image."""


class CopyScale(NamedTuple):
    view_weights: Tensor
    reach: Tensor
    """The logarithm of the distance at which two images are copies as likely as not."""
    sharpness: Tensor


class Copies(NamedTuple):
    """Of m images among n points. Each is [m, n], from 0 to 1."""

    all: Tensor
    others: Tensor
    """Without the image itself."""

    def within(self, allowed: Tensor) -> "Copies":
        return Copies(self.all * allowed, self.others * allowed)


class CopyRuler(nn.Module):
    """Learns how near a copy is. Frames differ by about as much in any domain, and distinct images do not."""

    def __init__(self) -> None:
        super().__init__()
        self.reach = nn.Parameter(torch.tensor([-0.65, -0.9]))
        self.sharpness = nn.Parameter(torch.zeros(1))

    def forward(self, frame: Frame, view_weights: Tensor) -> CopyScale:
        weights = view_weights * frame.relative_spread
        spread = weights.sum().clamp(min=ROUNDING)
        reach = MOST_REACH * (self.reach[0] + self.reach[1] * spread.log()).sigmoid()
        return CopyScale(weights / spread, reach.log(), USUAL_SHARPNESS * self.sharpness.exp())


def copies_of(scale: CopyScale, products: Tensor, lengths: Tensor, point_lengths: Tensor) -> Copies:
    """From each view's inner products [views, m, n], and squared lengths [views, m] and [views, n]."""
    weights = scale.view_weights
    distances = ((weights @ lengths)[:, None] + weights @ point_lengths) / 2 - torch.tensordot(weights, products, 1)
    distances = distances.clamp(min=0)
    near = (scale.sharpness * (scale.reach - (distances + ITSELF).log())).sigmoid()
    return Copies(near, near * (1 - (-(distances / ITSELF).clamp(max=9).square()).exp()))
