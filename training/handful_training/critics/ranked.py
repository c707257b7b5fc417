"""SCA's own critic for any number of classes: it reads each target's highest logits, in falling order.

The paper's critic learns the classes' shares of a pile, which are always equal. Here they vary, so it is shown them.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.backbones.norm import NormConfig
from handful_training.critics.base import CriticSection, StepLogits, UnlabelledTargets
from handful_training.critics.sca import LOGIT_FEATURES, CriticNetwork, SteppingCritic, logit_features
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import GAIN, count, mlp

HALF_STEP_PILE_SIZE = 10
"""A pile of this many takes half the step of a large one."""
PILE_FEATURES, MIN_SHARE = 2, 0.05
UNKNOWN_HIDDEN = 32


class RankedConfig(CriticSection):
    kind: Literal["sca-ranked"] = "sca-ranked"
    steps: PositiveInt = 3
    rate: PositiveFloat = 0.15
    ranks: int = Field(default=5, ge=2)
    """How many logits it reads. With fewer classes, the lowest is repeated."""
    reads_pile: bool = True
    """Also show it, for each of those classes, its share of the pile and its members' mean confidence."""

    def default_objective(self) -> dict[str, Any]:
        return {"kind": "open-set"}

    def build(self, layout: Layout, backbone: Backbone) -> "RankedCritic":
        return RankedCritic(self, backbone)


class RankedCritic(SteppingCritic):
    """Where the backbone gives evidence, a small network beside the critic reads `unknown` from it."""

    stored_as: ClassVar = {"unknown_head": "stranger"}

    def __init__(self, config: RankedConfig, backbone: Backbone) -> None:
        length = (LOGIT_FEATURES + PILE_FEATURES * config.reads_pile) * config.ranks
        super().__init__(CriticNetwork(length, NormConfig()), backbone, config.steps, config.rate)
        self.ranks, self.reads_pile = config.ranks, config.reads_pile
        self.gives_unknown = backbone.evidence_size > 0
        self.unknown_head = mlp(2 * backbone.evidence_size, UNKNOWN_HIDDEN, 1) if self.gives_unknown else None

    def values(self, logits: Tensor, weights: Tensors, task_embedding: Tensor | None) -> Tensor:
        lowest = logits.amin(1, keepdim=True).expand(-1, self.ranks)
        highest, places = torch.cat([logits, lowest], 1).topk(self.ranks)
        rows = [logit_features((highest - highest.mean(1, keepdim=True)) / GAIN)]
        if self.reads_pile:
            probabilities = logits.softmax(1)
            shares = (probabilities.mean(0) * count(logits.T) + MIN_SHARE).log()
            confidence = probabilities.square().sum(0) / (probabilities.sum(0) + MIN_SHARE)
            classes = torch.where(places < logits.shape[1], places, logits.argmin(1, keepdim=True))
            rows += [shares[classes], GAIN * confidence[classes]]
        return self.network(torch.cat(rows, 1))

    def total(self, values: Tensor) -> Tensor:
        return values.sum() / (count(values[:, None]) + HALF_STEP_PILE_SIZE)

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets) -> list[StepLogits]:
        logits_by_step = super().logits_by_step(weights, targets)
        if self.unknown_head is None:
            return logits_by_step
        evidence = targets.batch.evidence
        likely = (evidence * logits_by_step[0].classes.softmax(1)[..., None]).sum(1)
        unknown = self.unknown_head(torch.cat([likely, evidence.mean(1)], 1))[:, 0]
        return [logits._replace(unknown=unknown) for logits in logits_by_step]
