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
from handful_training.objectives.base import LearnerParts, Objective, ObjectiveSection
from handful_training.objectives.targets import costly_misses, doubt_loss
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.task import Stage, TaskTensors, target_accuracy, target_truth

LATE_EVERY, LATE_SHARE = 4, 4
"""In one task of four, a quarter of the targets arrive after the critic has read the pile."""
MISSED_STRANGER_COST, MISSED_MISLABEL_COST = 3, 12
"""A false alarm costs 1."""
DECISIVENESS = 3
"""Multiplies the logits for a smooth F1, which should follow the labels and not their confidence."""
EVEN_SUPPORT_RELIEF = 0.8
"""An even support gives no sign of rare classes. Favouring them there would keep absent classes alive."""
HALF_WEIGHT_PILE = 5
"""The loss on a few targets is mostly luck, so it counts for less."""


class PileObjectiveConfig(ObjectiveSection):
    """But for `balance`, these are the weights of their losses. The final answer's has 1."""

    kind: Literal["pile"] = "pile"
    balance: float = Field(default=0.5, ge=0, le=1)
    """0 counts every target alike, and 1 every class. It holds in full where the examples are very uneven."""
    before: NonNegativeFloat = 0.7
    steps: NonNegativeFloat = 0.2
    harm: NonNegativeFloat = 2.5
    """On the amount by which the critic lowers a task's macro-F1."""
    unknown: NonNegativeFloat = 0.3
    doubt: NonNegativeFloat = 0.07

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
            late = critic.answer_new(context, kept, batch.at(slice(read, size)))
            assert last.unknown is not None and late.unknown is not None
            last = StepLogits(torch.cat([last.classes, late.classes]), torch.cat([last.unknown, late.unknown]))

        truth = target_truth(task).to(batch.logits.dtype)
        shots = task.support_labels.sum(0)
        balance = config.balance * (1 - EVEN_SUPPORT_RELIEF * shots.min() / shots.max())
        weights = truth * truth.sum(0).clamp(min=1) ** -balance
        weights = weights / weights.sum().clamp(min=1)
        strangers = 1 - truth.sum(1)

        def losses(answer: StepLogits) -> tuple[Tensor, Tensor]:
            assert answer.unknown is not None
            rows = len(answer.unknown)
            flagged = costly_misses(answer.unknown, strangers[:rows], MISSED_STRANGER_COST).mean()
            return -(weights[:rows] * answer.classes).sum(), config.unknown * flagged

        (before, unknown_before), (after, unknown) = losses(StepLogits(batch.logits, batch.unknown)), losses(last)
        loss = after + unknown + config.before * (before + unknown_before)
        harm = _smooth_f1(batch.logits.detach(), truth) - _smooth_f1(last.classes, truth)
        loss = loss + config.harm * harm.clamp(min=0)
        loss = loss + config.steps * sum(sum(losses(step)) for step in steps) / max(1, len(steps))
        doubt = doubt_loss(context.doubt, task, MISSED_MISLABEL_COST)
        loss = loss * size / (size + HALF_WEIGHT_PILE) + config.doubt * doubt / len(context.doubt) ** 0.5
        return loss, {
            "accuracy": target_accuracy(last.classes, task),
            "accuracy_before_critic": target_accuracy(batch.logits, task),
        }


def _smooth_f1(logits: Tensor, truth: Tensor) -> Tensor:
    """Macro-F1 over the classes that the pile has. Strangers are left out."""
    chosen, sizes = (DECISIVENESS * logits).softmax(1) * truth.sum(1, keepdim=True), truth.sum(0)
    return (2 * (chosen * truth).sum(0) / (chosen.sum(0) + sizes).clamp(min=1)).sum() / (sizes > 0).sum().clamp(min=1)
