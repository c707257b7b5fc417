"""SCA's own critic for any number of classes: it reads each target's highest logits, in falling order.

The paper's critic learns the classes' shares of a pile, which are always equal. Here they vary, so it is shown them.
"""

from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.backbones.norm import NormConfig
from handful_training.critics.base import CriticSection, Guess, Targets
from handful_training.critics.sca import READINGS, CriticNetwork, SteppingCritic, readings
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import GAIN, count, mlp

HALF_TRUSTED = 10
"""A pile of this many takes half the step of a large one."""
PILE_READINGS, LEAST_SHARE = 2, 0.05
STRANGER_HIDDEN = 32


class RankedConfig(CriticSection):
    kind: Literal["sca-ranked"] = "sca-ranked"
    steps: PositiveInt = 3
    rate: PositiveFloat = 0.15
    ranks: int = Field(default=5, ge=2)
    """How many logits it reads. With fewer classes, the lowest is repeated."""
    reads_pile: bool = True
    """Also show it, for each of those classes, its share of the pile and how sure its members are."""

    def usual_objective(self) -> dict[str, Any]:
        return {"kind": "open-set"}

    def build(self, layout: Layout, backbone: Backbone) -> "RankedCritic":
        return RankedCritic(self, backbone)


class RankedCritic(SteppingCritic):
    """Where the backbone gives evidence, a small network beside the critic reads `unknown` from it."""

    def __init__(self, config: RankedConfig, backbone: Backbone) -> None:
        length = (READINGS + PILE_READINGS * config.reads_pile) * config.ranks
        super().__init__(CriticNetwork(length, NormConfig()), backbone, config.steps, config.rate)
        self.ranks, self.reads_pile = config.ranks, config.reads_pile
        self.gives_unknown = backbone.evidence_size > 0
        self.stranger = mlp(2 * backbone.evidence_size, STRANGER_HIDDEN, 1) if self.gives_unknown else None

    def values(self, logits: Tensor, weights: Tensors, summary: Tensor | None) -> Tensor:
        lowest = logits.amin(1, keepdim=True).expand(-1, self.ranks)
        highest, places = torch.cat([logits, lowest], 1).topk(self.ranks)
        rows = [readings((highest - highest.mean(1, keepdim=True)) / GAIN)]
        if self.reads_pile:
            chances = logits.softmax(1)
            shares = (chances.mean(0) * count(logits.T) + LEAST_SHARE).log()
            sureness = chances.square().sum(0) / (chances.sum(0) + LEAST_SHARE)
            classes = torch.where(places < logits.shape[1], places, logits.argmin(1, keepdim=True))
            rows += [shares[classes], GAIN * sureness[classes]]
        return self.network(torch.cat(rows, 1))

    def total(self, values: Tensor) -> Tensor:
        return values.sum() / (count(values[:, None]) + HALF_TRUSTED)

    def guesses(self, weights: Tensors, targets: Targets) -> list[Guess]:
        guesses = super().guesses(weights, targets)
        if self.stranger is None:
            return guesses
        evidence = targets.batch.evidence
        likely = (evidence * guesses[0].classes.softmax(1)[..., None]).sum(1)
        unknown = self.stranger(torch.cat([likely, evidence.mean(1)], 1))[:, 0]
        return [guess._replace(unknown=unknown) for guess in guesses]
