"""What HSML, ARML and CAML share: a task encoding gates every element of the initial weights."""

import math
from collections.abc import Iterable

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.modulators.base import Modulator, Support, over_tasks
from handful_training.modulators.embedders import EmbedderSection
from handful_training.parts.component import Shapes, Tensors
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import TaskTensors

MOMENTUM = 0.1
CENTRED_LENGTH = 4
"""Adam moves each gate's logit by about the learning rate times the encoding's length, so it must not be large."""
MIN_VARIANCE = 1e-8


class GatingSection(EmbedderSection):
    centred: bool = False
    """Gate by how a task's encoding differs from those of recent training tasks, and not by what they all share."""
    anchor: NonNegativeFloat = 0
    """With `centred`, pulls the encodings' mean to zero. Centring hides that mean from the loss but not from its
    gradient, so a deep embedder pushes it ever farther, until all tasks have the same gates."""
    summed_loss: bool = True
    """Sum the targets' loss and divide by the shots, as these papers do. Turn it off where task sizes vary."""


class Centring(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.tensor(float(CENTRED_LENGTH**2)))

    def forward(self, encoding: Tensor) -> Tensor:
        return (encoding - self.mean) * (CENTRED_LENGTH * (self.variance + MIN_VARIANCE).rsqrt())

    def pull(self, encoding: Tensor) -> Tensor:
        """A loss whose gradient is the same for every task, so it leaves their differences alone."""
        return (self(encoding) * self.mean).sum() * (self.variance + MIN_VARIANCE).rsqrt()

    def track(self, encodings: Tensor) -> None:
        self.variance.lerp_((encodings - self.mean).square().sum(1).mean(), MOMENTUM)
        self.mean.lerp_(encodings.mean(0), MOMENTUM)


class GatingModulator(Modulator):
    def __init__(self, config: GatingSection, encoding_size: int, gated: Shapes) -> None:
        super().__init__()
        if not gated:
            raise SettingsError("the backbone has no initial weights for this modulator to gate: choose another")
        self.gated, self.summed_loss, self.anchor = gated, config.summed_loss, config.anchor
        self.sizes = [math.prod(shape) for shape in gated.values()]
        self.centring = Centring(encoding_size) if config.centred else None
        self.gates = nn.Linear(encoding_size, sum(self.sizes))
        # Xavier's bound is tiny for so wide a layer, so every task starts from the same weights, halved.
        nn.init.xavier_uniform_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def encode(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | float]:
        """The task encoding, and the weighted auxiliary loss."""
        raise NotImplementedError

    def forward(self, support: Support) -> Modulation:
        encoding, auxiliary_loss = self.encode(support.inputs, support.labels)
        if self.centring is not None and self.anchor:
            auxiliary_loss = auxiliary_loss + self.anchor * self.centring.pull(encoding)
        parts = self.gates(encoding if self.centring is None else self.centring(encoding)).sigmoid().split(self.sizes)
        gates: Tensors = {name: part.view(self.gated[name]) for name, part in zip(self.gated, parts, strict=True)}
        return Modulation(gates, encoding=encoding, auxiliary_loss=auxiliary_loss)

    def after_update(self, supports: Iterable[Support]) -> None:
        if self.centring is not None:
            self.centring.track(*over_tasks(lambda inputs, labels: self.encode(inputs, labels)[:1], supports))

    def loss_scale(self, task: TaskTensors) -> float:
        shown, ways = task.support_labels.shape
        return task.target.shape[0] * ways / shown if self.summed_loss else 1.0
