"""Meta-learning proper: adapt to the support, and be judged on the targets."""

from typing import Literal

from torch import Tensor
from torch.nn import functional

from handful_training.backbones.base import Backbone
from handful_training.objectives.base import LearnerParts, Objective
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.task import Prediction, Stage, TaskTensors, target_accuracy, target_loss

DOUBT_WEIGHT = 0.1
MISSED_MISLABEL_COST = 3
"""In needless warnings. One of those costs a glance, and a missed one costs accuracy."""


class TargetsConfig(Section):
    kind: Literal["targets"] = "targets"

    def build(self, layout: Layout, backbone: Backbone) -> Objective:
        return TargetObjective()


class AnnealedConfig(Section):
    kind: Literal["annealed"] = "annealed"

    def build(self, layout: Layout, backbone: Backbone) -> Objective:
        return Annealed()


class TargetObjective(Objective):
    """The `score` of the answer, with MAML++'s earlier steps, the modulator's penalty and the loss of the doubts."""

    def score(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        return target_loss(prediction.after, task)

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        adapted, targets = learner.rehearse(task, learner.inner.second_order(stage))
        prediction = learner.critic(adapted.path[-1], targets)

        *earlier, last = learner.inner.step_importance(stage)
        loss = last * self.score(prediction, task, stage)
        for step, importance in enumerate(earlier):
            if importance:
                logits = learner.backbone(adapted.path[step + 1], adapted.context, targets.batch, step)
                loss = loss + importance * target_loss(logits, task)
        loss = learner.modulator.loss_scale(task) * loss + adapted.penalty
        if (doubt := learner.backbone.doubt(adapted.context)) is not None:
            loss = loss + DOUBT_WEIGHT * _doubt_loss(doubt, task)

        metrics = {"accuracy": target_accuracy(prediction.after, task)}
        if learner.critic.steps:
            metrics["accuracy_before_critic"] = target_accuracy(prediction.before, task)
        return loss, metrics


class Annealed(TargetObjective):
    """SCA's: the answer before the critic counts too, for half at first and for nothing in the last epoch."""

    def score(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        share = (1 - (stage.epoch + 1) / stage.epochs) / 2
        return share * target_loss(prediction.before, task) + (1 - share) * target_loss(prediction.after, task)


def _doubt_loss(doubt: Tensor, task: TaskTensors) -> Tensor:
    wrong = task.mislabelled.to(doubt.dtype)
    losses = functional.binary_cross_entropy_with_logits(doubt, wrong, reduction="none")
    return (losses * (1 + (MISSED_MISLABEL_COST - 1) * wrong)).sum()
