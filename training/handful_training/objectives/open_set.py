"""The default model's objective, for piles that are imbalanced and hold images of no class."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from handful_training.backbones.base import Backbone
from handful_training.objectives.base import ObjectiveSection
from handful_training.objectives.targets import TargetObjective
from handful_training.parts.component import Layout
from handful_training.parts.task import Prediction, Stage, TaskTensors, target_truth

BALANCED_BETWEEN = (70, 130)
"""Pile sizes between which the loss comes to count every class alike."""
MIN_TOTAL = 1e-6


class OpenSetConfig(ObjectiveSection):
    """`before`, `unknown` and `unknown_before` are the weights of their losses. The final answer's loss has 1."""

    kind: Literal["open-set"] = "open-set"
    balance: float = Field(default=0.3, ge=0, le=1)
    """In a small pile, 0 counts every target alike and 1 every class. A large pile always has 1."""
    before: NonNegativeFloat = 0.3
    unknown: NonNegativeFloat = 0.6
    unknown_before: NonNegativeFloat = 0.2

    def build(self, layout: Layout, backbone: Backbone) -> "OpenSet":
        return OpenSet(self)


class OpenSet(TargetObjective):
    def __init__(self, config: OpenSetConfig) -> None:
        super().__init__()
        self.config = config

    def score(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        config = self.config
        truth = target_truth(task).to(prediction.after.dtype)
        even = truth / truth.sum().clamp(min=1)
        # Someone with a large, imbalanced pile is looking for the rare classes, which plain accuracy would give up.
        balance = np.interp(len(truth), BALANCED_BETWEEN, (config.balance, 1))
        balanced = truth * truth.sum(0).clamp(min=1) ** -float(balance)
        balanced = balanced / balanced.sum().clamp(min=MIN_TOTAL)
        loss = -(balanced * prediction.after.log_softmax(1)).sum()
        loss = loss - config.before * (even * prediction.before.log_softmax(1)).sum()
        for weight, logits in (
            (config.unknown, prediction.unknown),
            (config.unknown_before, prediction.unknown_before),
        ):
            if logits is not None:
                loss = loss + weight * functional.binary_cross_entropy_with_logits(logits, 1 - truth.sum(1))
        return loss
