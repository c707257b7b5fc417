"""Small pieces that the any-shape model's parts share. All of them trace with free sizes."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

GAIN = 3
"""Cosines, scores and a new layer's outputs vary by about a third. This brings them to the size that layers expect."""
EXCLUDED = 9
"""Subtracted from a cosine or a score, this puts it below all the others."""
VIEW_EMBEDDING_SPREAD = 0.3
"""The standard deviation with which the learned embedding of each view is initialised."""


def mlp(inputs: int, hidden: int, outputs: int, *, zero_output: bool = False) -> nn.Sequential:
    """One hidden layer. With `zero_output`, the last layer is initialised to zero."""
    last = nn.Linear(hidden, outputs)
    if zero_output:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


def columns(*features: Tensor) -> Tensor:
    """Broadcast the features against each other, and stack them along a new last axis."""
    return torch.stack(torch.broadcast_tensors(*features), -1)


def identity_like(square: Tensor) -> Tensor:
    index = torch.arange(square.shape[-1], device=square.device)
    return (index[:, None] == index).to(square.dtype)


def count(rows: Tensor) -> Tensor:
    """The number of rows of a matrix as a tensor, which a trace does not freeze."""
    return torch.ones_like(rows[:, 0]).sum()


def split_views(features: Tensor, views: int) -> Tensor:
    """[..., views * width] -> [..., views, width]."""
    return features.unflatten(-1, (views, -1))


def class_moments(classes: Iterable[Tensor]) -> Tensor:
    """[2, D] on the CPU: each channel's variance within a class and its mean, averaged over the classes."""
    return torch.stack([torch.stack(torch.var_mean(rows.cpu(), 0, correction=0)) for rows in classes]).mean(0)
