"""Damps the directions in which images of one class differ most, in any domain: light, blur, size and the like."""

import torch
from torch import Tensor, nn

from handful_training.parts.layers import split_views

SOFTENING = 2
"""Added to each direction's variance, in units of the view's mean."""
MIN_VARIANCE = 1e-8


class Damping(nn.Module):
    """A partial whitening of each view, which keeps its mean variance."""

    directions: Tensor
    """[views, width, count]. A direction's squared length is the share of it that is removed."""
    gain: Tensor

    def __init__(self, views: int, width: int, count: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.zeros(views, width, min(count, width - 1)))
        self.register_buffer("gain", torch.ones(views, 1))

    def calibrate(self, covariances: Tensor) -> None:
        """Choose the directions from each view's within-class covariance, [views, width, width]."""
        variances, axes = torch.linalg.eigh(covariances)
        variances = (variances + MIN_VARIANCE) / (variances + MIN_VARIANCE).mean(1, keepdim=True)
        count, softened = self.directions.shape[2], variances + SOFTENING
        kept = (softened / softened[:, -count - 1, None]).clamp(min=1).rsqrt()
        self.directions.copy_((axes * (1 - kept[:, None]).sqrt())[..., -count:])
        self.gain.copy_((kept.square() * variances).mean(1, keepdim=True).rsqrt())

    def forward(self, features: Tensor) -> Tensor:
        views = split_views(features, len(self.gain))
        along = views.transpose(0, 1) @ self.directions @ self.directions.transpose(1, 2)
        return ((views - along.transpose(0, 1)) * self.gain).flatten(1)
