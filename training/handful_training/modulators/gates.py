"""What HSML, ARML and CAML share: a task encoding gates every element of the initial weights."""

import math

from torch import Tensor, nn

from handful_training.modulators.base import Modulator, Support
from handful_training.parts.component import Shapes, Tensors
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import TaskTensors


class GatingModulator(Modulator):
    def __init__(self, encoding_size: int, adapted: Shapes) -> None:
        super().__init__()
        self.adapted = adapted
        self.sizes = [math.prod(shape) for shape in adapted.values()]
        self.gates = nn.Linear(encoding_size, sum(self.sizes))
        # Xavier's bound is tiny for so wide a layer, so every task starts from the same weights, halved.
        nn.init.xavier_uniform_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def encode(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | float]:
        """The task encoding, and the weighted penalty."""
        raise NotImplementedError

    def forward(self, support: Support) -> Modulation:
        encoding, penalty = self.encode(support.inputs, support.labels)
        parts = self.gates(encoding).sigmoid().split(self.sizes)
        gates: Tensors = {name: part.view(self.adapted[name]) for name, part in zip(self.adapted, parts, strict=True)}
        return Modulation(gates, encoding=encoding, penalty=penalty)

    def loss_scale(self, task: TaskTensors) -> float:
        """These papers weigh their penalties against a loss that is summed over targets and divided by the shots."""
        shown, ways = task.support_labels.shape
        return task.target.shape[0] * ways / shown
