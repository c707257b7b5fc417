"""The default model's objective: be right in a pile, alone and after a pile, and do no harm with the critic."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.set_head import SetHead
from handful_training.critics.base import StepLogits
from handful_training.critics.pile import PileCritic
from handful_training.objectives.base import LearnerParts, Objective
from handful_training.objectives.targets import costly_misses, doubt_loss
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.task import Stage, TaskTensors, target_accuracy, target_truth

LATE_EVERY, LATE_SHARE = 4, 4
"""In one task of four, a quarter of the targets arrive after the critic has read the pile."""
MISSED_STRANGER_COST = 1.5
"""A false alarm costs 1."""


class PileObjectiveConfig(Section):
    """But for `balance`, these are the weights of their losses. The final answer's has 1."""

    kind: Literal["pile"] = "pile"
    balance: float = Field(default=0.4, ge=0, le=1)
    """0 counts every target alike, and 1 every class."""
    before: NonNegativeFloat = 0.5
    steps: NonNegativeFloat = 0.3
    harm: NonNegativeFloat = 0.2
    """On the amount by which the critic makes a task's loss worse."""
    unknown: NonNegativeFloat = 0.3
    doubt: NonNegativeFloat = 0.1

    def build(self, layout: Layout, backbone: Backbone) -> "PileObjective":
        if not isinstance(backbone, SetHead):
            raise SettingsError('the objective "pile" trains the backbone "set-head": use "targets" with others')
        return PileObjective(self)


class PileObjective(Objective):
    def __init__(self, config: PileObjectiveConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        config, critic, size = self.config, learner.critic, len(task.target)
        assert isinstance(critic, PileCritic)
        adapted, targets = learner.adapt_for_training(task, second_order=True)
        context, batch = adapted.context, targets.batch
        read = size - size // LATE_SHARE * (size % LATE_EVERY == 1)
        (_, *steps, last), kept = critic.read(context, batch.at(slice(read)))
        if read < size:
            late = critic.answer_new(kept, batch.at(slice(read, size)))
            assert last.unknown is not None and late.unknown is not None
            last = StepLogits(torch.cat([last.classes, late.classes]), torch.cat([last.unknown, late.unknown]))

        truth = target_truth(task).to(batch.logits.dtype)
        weights = truth * truth.sum(0).clamp(min=1) ** -config.balance
        weights = weights / weights.sum().clamp(min=1)
        strangers = 1 - truth.sum(1)

        def losses(answer: StepLogits) -> tuple[Tensor, Tensor]:
            assert answer.unknown is not None
            rows = len(answer.unknown)
            flagged = costly_misses(answer.unknown, strangers[:rows], MISSED_STRANGER_COST).mean()
            return -(weights[:rows] * answer.classes).sum(), config.unknown * flagged

        (before, unknown_before), (after, unknown) = losses(StepLogits(batch.logits, batch.unknown)), losses(last)
        loss = after + unknown + config.before * (before + unknown_before)
        loss = loss + config.harm * (after - before.detach()).clamp(min=0)
        loss = loss + config.steps * sum(sum(losses(step)) for step in steps) / max(1, len(steps))
        loss = loss + config.doubt * doubt_loss(context.doubt, task) / len(context.doubt) ** 0.5
        return loss, {
            "accuracy": target_accuracy(last.classes, task),
            "accuracy_before_critic": target_accuracy(batch.logits, task),
        }
