"""SCA's critic for any task: it treats the classes and the targets as sets.

The critic gives each pair of target and class a cost. Its label-free loss is the expected cost under the current
predictions, whose gradient in the probabilities is that cost, and a step is one of exponentiated gradient descent.
Between steps the views are weighed again and the head is refitted to the new predictions.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.kernel_head import EVIDENCE, KernelHead
from handful_training.critics.base import Critic, Targets
from handful_training.critics.geometry import (
    PAIR_MEASURES,
    SHAPE,
    VIEW_MEASURES,
    measure_geometry,
    measure_pairs,
    measure_views,
)
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.layers import columns, identity_like, mlp
from handful_training.parts.task import Prediction, Stage, TaskTensors

BALANCED_BETWEEN = (70, 130)
"""Pile sizes between which the outer loss comes to count every class alike."""


class SetCriticConfig(Section):
    kind: Literal["set"] = "set"
    steps: PositiveInt = 5
    width: PositiveInt = 32
    balance: float = Field(default=0.3, ge=0, le=1)
    """In the outer loss of a small pile, 0 counts every target alike and 1 every class. A large pile always has 1."""
    temperature: PositiveFloat = 1
    """Divides the logits outside training, since new domains are harder than the ones that were learned."""

    def build(self, layout: Layout, backbone: Backbone) -> "SetCritic":
        if not isinstance(backbone, KernelHead):
            raise SettingsError('the critic "set" reads the backbone "kernel-head": use "sca" with others')
        return SetCritic(self, backbone.views)


class SetCritic(Critic):
    gives_unknown = True

    def __init__(self, config: SetCriticConfig, views: int) -> None:
        super().__init__()
        self.steps, self.balance, self.views, width = config.steps, config.balance, views, config.width
        self.temperature = config.temperature
        self.shapes = nn.Parameter(torch.zeros(config.steps, SHAPE))
        self.rates = nn.Parameter(torch.ones(config.steps))
        self.step_codes = nn.Parameter(torch.zeros(config.steps, width))

        self.view_identities = nn.Parameter(0.3 * torch.randn(views, width))
        self.read_view = nn.Linear(VIEW_MEASURES + 1, width)
        self.view_context = nn.Linear(width, width, bias=False)
        self.reweigh = mlp(width, width, 1, silent=True)

        self.first_state = nn.Linear(EVIDENCE, width)
        self.read_pair = nn.Linear(PAIR_MEASURES + 4, width)
        self.own = nn.Linear(2 * width, width, bias=False)
        self.of_target, self.of_class, self.of_task = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.update = nn.Sequential(nn.SiLU(), mlp(width, width, width))
        self.norm = nn.LayerNorm(width)
        self.cost = nn.Linear(width + PAIR_MEASURES + 4, 1, bias=False)
        nn.init.zeros_(self.cost.weight)
        self.stranger_alone = mlp(2 * EVIDENCE, width, 1)
        self.stranger = mlp(2 * width, width, 1, silent=True)

    def forward(self, weights: Tensors, targets: Targets) -> Prediction:
        context, evidence = targets.context, targets.batch["evidence"]
        pile = measure_geometry(context["prototypes"], context["labels"].sum(0), targets.batch["features"], self.views)
        before = targets.logits(weights, 0)
        first = before.log_softmax(1)
        unknown_before = self.stranger_alone(_by_target(evidence, first.exp()))[:, 0] - 1

        logits, unknown, state = first, unknown_before, self.norm(self.first_state(evidence))
        view_logits = (context["view_weights"] + 1e-4).log()
        cosines = torch.tensordot(context["view_weights"], pile.cosines, 1)
        neighbours = (15 * (cosines - 9 * identity_like(cosines))).softmax(1)
        for step in range(self.steps):
            probabilities = logits.exp()
            guess = probabilities * (-unknown).sigmoid()[:, None]
            view_logits = self._reweigh(view_logits, measure_views(pile, guess, neighbours), state, step)
            shape = (2 * self.shapes[step]).clamp(-2, 2).exp()
            measures, neighbours = measure_pairs(pile, view_logits.exp(), shape, guess)
            beliefs = columns(_squash(first), _squash(logits), 2 * probabilities, unknown.sigmoid()[:, None])
            measures = torch.cat([measures, beliefs], 2)
            state = self._think(state, measures, probabilities, neighbours, step)
            cost = self.cost(torch.cat([state, measures], 2))[..., 0]
            logits = (logits - self.rates[step] * cost).log_softmax(1)
            unknown = unknown + self.stranger(_by_target(state, logits.exp()))[:, 0]
        temperature = 1 if self.training else self.temperature
        return Prediction(before / temperature, logits / temperature, unknown_before, unknown)

    def outer_loss(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        assert prediction.unknown is not None and prediction.unknown_before is not None
        ways = torch.arange(prediction.after.shape[1], device=task.target.device)
        truth = (task.target_labels[:, None] == ways).to(prediction.after.dtype)
        even = truth / truth.sum().clamp(min=1)
        # Someone with a large, lopsided pile is looking for the rare classes, which plain accuracy would give up.
        balance = np.interp(len(truth), BALANCED_BETWEEN, (self.balance, 1))
        balanced = truth * truth.sum(0).clamp(min=1) ** -float(balance)
        balanced = balanced / balanced.sum().clamp(min=1e-6)
        strangers = 1 - truth.sum(1)
        return (
            -(balanced * prediction.after.log_softmax(1)).sum()
            - 0.3 * (even * prediction.before.log_softmax(1)).sum()
            + 0.6 * functional.binary_cross_entropy_with_logits(prediction.unknown, strangers)
            + 0.2 * functional.binary_cross_entropy_with_logits(prediction.unknown_before, strangers)
        )

    def _reweigh(self, view_logits: Tensor, measures: Tensor, state: Tensor, step: int) -> Tensor:
        views = self.read_view(torch.cat([measures, view_logits[:, None] / 2 + 1.5], 1)) + self.view_identities
        views = functional.silu(views + self.view_context(state.mean((0, 1))) + self.step_codes[step])
        return (view_logits + self.reweigh(views)[:, 0]).log_softmax(0)

    def _think(self, state: Tensor, measures: Tensor, probabilities: Tensor, neighbours: Tensor, step: int) -> Tensor:
        """Update what is known of each pair [T, N, width] from its neighbours, its target, its class and the task."""
        ways = probabilities.shape[1]
        held = state * probabilities[..., None]
        of_class = held.sum(0) / (probabilities.sum(0)[:, None] + 1)
        of_neighbours = (neighbours[ways:, ways:] @ state.flatten(1)).reshape(state.shape)
        inputs = (
            self.read_pair(measures)
            + self.own(torch.cat([state, of_neighbours], 2))
            + self.of_target(held.sum(1))[:, None]
            + (self.of_class(of_class) + self.of_task(of_class.mean(0)) + self.step_codes[step])
        )
        return self.norm(state + self.update(inputs))


def _by_target(pairs: Tensor, probabilities: Tensor) -> Tensor:
    """Pool [T, N, width] over the classes: the likely ones, and all alike."""
    return torch.cat([(pairs * probabilities[..., None]).sum(1), pairs.mean(1)], 1)


def _squash(log_probabilities: Tensor) -> Tensor:
    return 3 * (log_probabilities / 6).tanh() + 1
