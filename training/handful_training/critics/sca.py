"""Self-Critique and Adapt (Antoniou and Storkey 2019): gradient steps on a meta-learned loss that needs no labels."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from handful_training.backbones.base import Backbone
from handful_training.backbones.norm import BatchNorm, NormConfig
from handful_training.critics import relations
from handful_training.critics.base import Critic, CriticSection, StepLogits, UnlabelledTargets
from handful_training.inner.base import LearnedRates, descend
from handful_training.parts.component import Layout, Tensors

LAYERS = 5
FILTERS = 8
HIDDEN = 16
LOGIT_FEATURES = 4
"""How many values `logit_features` makes of each logit."""


class ScaConfig(CriticSection):
    kind: Literal["sca"] = "sca"
    steps: PositiveInt = 1
    rate: PositiveFloat = 0.01
    """Where the learned rates of the critic's steps start."""
    task_embedding: bool = False
    """Also show the critic a relational embedding of the support."""
    parameters: bool = False
    """Also show the critic the adapted weights."""
    running_statistics: bool = True
    """Test with running statistics in the critic's batch norm."""

    def default_objective(self) -> dict[str, Any]:
        return {"kind": "annealed"}

    def build(self, layout: Layout, backbone: Backbone) -> "SelfCritic":
        return SelfCritic(self, layout, backbone)


class CriticNetwork(nn.Module):
    """Densely connected dilated convolutions along a row [T, L], then three linear layers to its value [T]."""

    def __init__(self, length: int, norm: NormConfig) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(1 + FILTERS * layer, FILTERS, 3, padding=2**layer, dilation=2**layer) for layer in range(LAYERS)
        )
        self.norms = nn.ModuleList(BatchNorm(FILTERS, norm) for _ in range(LAYERS))
        self.value = nn.Sequential(
            nn.Linear((1 + FILTERS * LAYERS) * length, HIDDEN, bias=False),
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN, bias=False),
            nn.ReLU(),
            nn.Linear(HIDDEN, 1, bias=False),
        )

    def forward(self, rows: Tensor) -> Tensor:
        channels = rows[:, None]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            channels = torch.cat([channels, norm(conv(channels)).relu()], 1)
        return self.value(channels.flatten(1))[:, 0]


def logit_features(logits: Tensor) -> Tensor:
    return torch.cat([logits, logits.abs(), logits.square(), logits.sign()], 1)


class SteppingCritic(Critic):
    """Descends the sum of its `values`. Each target's answer depends on the others, through the weights they move."""

    def __init__(self, network: CriticNetwork, backbone: Backbone, steps: int, rate: float) -> None:
        super().__init__()
        self.steps = steps
        self.network = network
        self.rates = LearnedRates(backbone.adapted, steps, rate)

    def values(self, logits: Tensor, weights: Tensors, task_embedding: Tensor | None) -> Tensor:
        """The critic's loss for each target, [T]."""
        raise NotImplementedError

    def total(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets) -> list[StepLogits]:
        def criticise(weights: Tensors, step: int) -> tuple[Tensor, Tensor]:
            logits = targets.logits(weights, step)
            return self.total(self.values(logits, weights, targets.task_embedding)), logits

        # These gradients keep their graph even in first-order epochs: it is the only way from the loss to the critic.
        criticised = []
        for step in range(self.steps):
            gradients, logits = torch.func.grad(criticise, has_aux=True)(weights, step)
            weights = descend(weights, gradients, self.rates.at(step))
            criticised.append(StepLogits(logits))
        return [*criticised, StepLogits(targets.logits(weights, self.steps))]


class SelfCritic(SteppingCritic):
    fixed_ways = True
    fixed_shots = True

    def __init__(self, config: ScaConfig, layout: Layout, backbone: Backbone) -> None:
        embedding = relations.RelationalEmbedding(backbone.description_size) if config.task_embedding else None
        length = LOGIT_FEATURES * layout.ways
        if config.task_embedding:
            length += relations.WIDTH * layout.ways
        if config.parameters:
            length += sum(math.prod(shape) for shape in backbone.adapted.values())
        network = CriticNetwork(length, NormConfig(running_statistics=config.running_statistics))
        super().__init__(network, backbone, config.steps, config.rate)
        self.embedding = embedding
        self.reads_weights = config.parameters
        self.training_targets = layout.targets

    def embed_task(self, describe_support: Callable[[], Tensor], labels: Tensor) -> Tensor | None:
        return None if self.embedding is None else self.embedding(describe_support(), labels)

    def values(self, logits: Tensor, weights: Tensors, task_embedding: Tensor | None) -> Tensor:
        shared = [] if task_embedding is None else [task_embedding]
        if self.reads_weights:
            shared += [weights[name].flatten() for name in self.rates]
        return self.network(
            torch.cat([logit_features(logits), *(row.expand(logits.shape[0], -1) for row in shared)], 1)
        )

    def total(self, values: Tensor) -> Tensor:
        """The paper sums over targets. This equals its sum in training, and keeps the step's size for other counts."""
        return self.training_targets * values.mean()
