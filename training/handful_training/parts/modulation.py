"""What a modulator hands to a backbone. Each backbone takes the fields that it declares, and the rest stay unset."""

from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.parts.component import Tensors


class Film(NamedTuple):
    """A scale and a shift [blocks, width] for the channels of each block (Perez et al. 2018)."""

    scales: Tensor | None = None
    shifts: Tensor | None = None

    def apply(self, block: int, values: Tensor) -> Tensor:
        if self.scales is None or self.shifts is None:
            return values
        per_channel = (-1,) + (1,) * (values.dim() - 2)
        return values * self.scales[block].view(per_channel) + self.shifts[block].view(per_channel)


class Tuning(NamedTuple):
    """For a backbone that weighs a trunk's views."""

    views: Tensor
    """[views], added to the logits of their weights."""
    channels: Tensor
    """[views, width], factors."""
    settings: Tensor
    """Added to the logarithms of the backbone's settings."""


class Modulation(NamedTuple):
    gates: Tensors | None = None
    """A factor for each element of each initial weight."""
    film: Film = Film()
    tuning: Tuning | None = None
    encoding: Tensor | None = None
    """The vector in which the modulator summed up the task."""
    auxiliary_loss: Tensor | float = 0.0
    """The modulator's own, weighted term of the outer loss."""

    def gated(self, weights: Tensors) -> Tensors:
        gates = self.gates
        return weights if gates is None else {name: weight * gates[name] for name, weight in weights.items()}

    def flattened(self) -> Tensor:
        """All that reaches the backbone, as one vector."""
        parts = [*(self.gates or {}).values(), *self.film, *(self.tuning or ())]
        return torch.cat([part.flatten() for part in parts if part is not None])
