"""SCA's critic for any task: it treats the classes and the targets as sets.

The critic gives each pair of target and class a cost. Its label-free loss is the expected cost under the current
predictions, whose gradient in the probabilities is that cost, and a step is one of exponentiated gradient descent.
Between steps the views are weighed again and the head is refitted to the new predictions.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.kernel_head import KernelBatch
from handful_training.backbones.ridge import RidgeFit
from handful_training.critics.base import Critic, CriticSection, StepLogits, UnlabelledTargets
from handful_training.critics.geometry import (
    PAIR_MEASURES,
    STEP_SETTINGS,
    VIEW_MEASURES,
    measure_geometry,
    measure_pairs,
    measure_views,
)
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import EXCLUDED, GAIN, VIEW_EMBEDDING_SPREAD, columns, identity_like, mlp

PREDICTION_MEASURES = 4
"""For a target and a class: the first and the current log probability, the probability, and that of `unknown`."""
PROBABILITY_GAIN, SQUASHED_BELOW = 2, 6
TYPICAL_UNKNOWN = -1
"""The logit of `unknown` in an untrained model."""
FIRST_SHARPNESS = 15
"""The inverse temperature for choosing neighbours before the first step."""
SETTING_GAIN, MAX_LOG_SETTING = 2, 2
MIN_VIEW_WEIGHT, TYPICAL_VIEW_LOGIT, VIEW_LOGIT_SPREAD = 1e-4, -3, 2


class SetCriticConfig(CriticSection):
    kind: Literal["set"] = "set"
    steps: PositiveInt = 5
    width: PositiveInt = 32
    balance: float = Field(default=0.3, ge=0, le=1)
    """The objective's `balance`, if the config has no `[objective]`."""
    temperature: PositiveFloat = 1
    """The temperature, if the config has none at its top level."""

    def default_objective(self) -> dict[str, Any]:
        return {"kind": "open-set", "balance": self.balance}

    def default_temperature(self) -> float:
        return self.temperature

    def build(self, layout: Layout, backbone: Backbone) -> "SetCritic":
        if not backbone.evidence_size:
            raise SettingsError('the critic "set" reads the backbone "kernel-head": use "sca" with others')
        return SetCritic(self, backbone.views, backbone.evidence_size)


class SetCritic(Critic):
    stored_as: ClassVar = {
        "step_settings": "shapes",
        "view_embeddings": "view_identities",
        "first_unknown": "stranger_alone",
        "unknown_update": "stranger",
    }
    gives_unknown = True

    def __init__(self, config: SetCriticConfig, views: int, evidence_size: int) -> None:
        super().__init__()
        self.steps, self.views, width = config.steps, views, config.width
        self.step_settings = nn.Parameter(torch.zeros(config.steps, STEP_SETTINGS))
        self.rates = nn.Parameter(torch.ones(config.steps))
        self.step_codes = nn.Parameter(torch.zeros(config.steps, width))

        self.view_embeddings = nn.Parameter(VIEW_EMBEDDING_SPREAD * torch.randn(views, width))
        self.read_view = nn.Linear(VIEW_MEASURES + 1, width)
        self.view_context = nn.Linear(width, width, bias=False)
        self.reweigh = mlp(width, width, 1, zero_output=True)

        self.first_state = nn.Linear(evidence_size, width)
        self.read_pair = nn.Linear(PAIR_MEASURES + PREDICTION_MEASURES, width)
        self.own = nn.Linear(2 * width, width, bias=False)
        self.of_target, self.of_class, self.of_task = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.update = nn.Sequential(nn.SiLU(), mlp(width, width, width))
        self.norm = nn.LayerNorm(width)
        self.cost = nn.Linear(width + PAIR_MEASURES + PREDICTION_MEASURES, 1, bias=False)
        nn.init.zeros_(self.cost.weight)
        self.first_unknown = mlp(2 * evidence_size, width, 1)
        self.unknown_update = mlp(2 * width, width, 1, zero_output=True)

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets[RidgeFit, KernelBatch]) -> list[StepLogits]:
        fit, evidence = targets.context, targets.batch.evidence
        before = targets.logits(weights, 0)
        first = before.log_softmax(1)
        unknown = self.first_unknown(_by_target(evidence, first.exp()))[:, 0] + TYPICAL_UNKNOWN
        logits_by_step = [StepLogits(before, unknown)]

        geometry = measure_geometry(fit.prototypes, fit.labels.sum(0), targets.batch.features, self.views)
        logits, state = first, self.norm(self.first_state(evidence))
        view_logits = (fit.view_weights + MIN_VIEW_WEIGHT).log()
        cosines = torch.tensordot(fit.view_weights, geometry.cosines, 1)
        neighbours = (FIRST_SHARPNESS * (cosines - EXCLUDED * identity_like(cosines))).softmax(1)
        for step in range(self.steps):
            probabilities = logits.exp()
            shares = probabilities * (-unknown).sigmoid()[:, None]
            view_logits = self._reweigh(view_logits, measure_views(geometry, shares, neighbours), state, step)
            settings = (SETTING_GAIN * self.step_settings[step]).clamp(-MAX_LOG_SETTING, MAX_LOG_SETTING).exp()
            measures, neighbours = measure_pairs(geometry, view_logits.exp(), settings, shares)
            predictions = columns(
                _squash(first), _squash(logits), PROBABILITY_GAIN * probabilities, unknown.sigmoid()[:, None]
            )
            measures = torch.cat([measures, predictions], 2)
            state = self._update_state(state, measures, probabilities, neighbours, step)
            cost = self.cost(torch.cat([state, measures], 2))[..., 0]
            logits = (logits - self.rates[step] * cost).log_softmax(1)
            unknown = unknown + self.unknown_update(_by_target(state, logits.exp()))[:, 0]
            logits_by_step.append(StepLogits(logits, unknown))
        return logits_by_step

    def _reweigh(self, view_logits: Tensor, measures: Tensor, state: Tensor, step: int) -> Tensor:
        scaled_logits = (view_logits[:, None] - TYPICAL_VIEW_LOGIT) / VIEW_LOGIT_SPREAD
        views = self.read_view(torch.cat([measures, scaled_logits], 1)) + self.view_embeddings
        views = functional.silu(views + self.view_context(state.mean((0, 1))) + self.step_codes[step])
        return (view_logits + self.reweigh(views)[:, 0]).log_softmax(0)

    def _update_state(
        self, state: Tensor, measures: Tensor, probabilities: Tensor, neighbours: Tensor, step: int
    ) -> Tensor:
        """Update the state of each pair [T, N, width] from its neighbours, its target, its class and the task."""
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
    """Pool [T, N, width] over the classes, once weighted by probability and once evenly."""
    return torch.cat([(pairs * probabilities[..., None]).sum(1), pairs.mean(1)], 1)


def _squash(log_probabilities: Tensor) -> Tensor:
    return GAIN * (log_probabilities / SQUASHED_BELOW).tanh() + 1
