"""Batch norm without side effects, with MAML++'s separate set for each step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from handful_training.parts.component import Section

MOMENTUM = 0.1
EPSILON = 1e-5


class NormConfig(Section):
    scale: bool = True
    shift: bool = True
    per_step: bool = False
    """A scale, a shift and running statistics for each step."""
    running_statistics: bool = False
    """Test with running statistics. Otherwise an image's answer depends on the rest of its batch."""


BODY_NORM = NormConfig(running_statistics=True)
"""For layers that do not adapt. They see support and targets together in training and apart at test time, so
they cannot test with batch statistics."""


class BatchNorm(nn.Module):
    """Normalises axis 1. Running statistics move only inside `tracking_statistics`, which keeps `forward` pure."""

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int, config: NormConfig, steps: int = 1) -> None:
        super().__init__()
        self.sets = steps if config.per_step else 1
        self.scale = nn.Parameter(torch.ones(self.sets, channels)) if config.scale else None
        self.shift = nn.Parameter(torch.zeros(self.sets, channels)) if config.shift else None
        self.running = config.running_statistics
        self.seen: list[tuple[int, Tensor, Tensor]] | None = None
        if self.running:
            self.register_buffer("mean", torch.zeros(self.sets, channels))
            self.register_buffer("variance", torch.ones(self.sets, channels))

    def forward(self, values: Tensor, step: int = 0) -> Tensor:
        index = min(step, self.sets - 1)
        if self.seen is not None:
            self.seen.append((index, *torch.batch_norm_update_stats(values.detach(), None, None, 0.0)))
        from_batch = self.training or not self.running
        statistics = (None, None) if from_batch else (self.mean, self.variance)
        # Under vmap the kernel refuses the mixed types that autocast would give it.
        scale, shift, mean, variance = (
            None if sets is None else sets[index].to(values.dtype) for sets in (self.scale, self.shift, *statistics)
        )
        return torch.native_batch_norm(values, scale, shift, mean, variance, from_batch, 0.0, EPSILON)[0]


def running_norms(module: nn.Module) -> list[BatchNorm]:
    return [norm for norm in module.modules() if isinstance(norm, BatchNorm) and norm.running]


@contextmanager
def tracking_statistics(norms: list[BatchNorm]) -> Iterator[None]:
    """Move the running statistics towards those of the batches that pass through `norms` in this block."""
    for norm in norms:
        norm.seen = []
    try:
        yield
        for norm in norms:
            for index, mean, variance in norm.seen or ():
                norm.mean[index].lerp_(mean.to(norm.mean.dtype), MOMENTUM)
                norm.variance[index].lerp_(variance.to(norm.mean.dtype), MOMENTUM)
    finally:
        for norm in norms:
            norm.seen = None
