"""Meta-learning proper: adapt to the support, and be judged on the targets."""

from typing import Literal

from torch import Tensor
from torch.nn import functional

from handful_training.backbones.base import Backbone
from handful_training.objectives.base import LearnerParts, Objective, ObjectiveSection
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.task import Prediction, Stage, TaskTensors, target_accuracy, target_loss

DOUBT_WEIGHT = 0.1
MISSED_MISLABEL_COST = 3
"""The cost of missing a wrong support label, where a needless warning costs 1."""


class TargetsConfig(ObjectiveSection):
    kind: Literal["targets"] = "targets"

    def build(self, layout: Layout, backbone: Backbone) -> Objective:
        return TargetObjective()


class AnnealedConfig(ObjectiveSection):
    kind: Literal["annealed"] = "annealed"

    def build(self, layout: Layout, backbone: Backbone) -> Objective:
        return Annealed()


class TargetObjective(Objective):
    """The answer's `score`, plus the losses of MAML++'s earlier steps, the modulator and wrong support labels."""

    def score(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        return target_loss(prediction.after, task)

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        adapted, targets = learner.adapt_for_training(task, learner.inner.second_order(stage))
        prediction = learner.critic(adapted.path[-1], targets)

        *earlier, last = learner.inner.step_importance(stage)
        loss = last * self.score(prediction, task, stage)
        for step, importance in enumerate(earlier):
            if importance:
                logits = learner.backbone(adapted.path[step + 1], adapted.context, targets.batch, step)
                loss = loss + importance * target_loss(logits, task)
        loss = learner.modulator.loss_scale(task) * loss + adapted.auxiliary_loss
        if (doubt := learner.backbone.doubt(adapted.context)) is not None:
            loss = loss + DOUBT_WEIGHT * doubt_loss(doubt, task, MISSED_MISLABEL_COST)

        metrics = {"accuracy": target_accuracy(prediction.after, task)}
        if learner.critic.steps:
            metrics["accuracy_before_critic"] = target_accuracy(prediction.before, task)
        return loss, metrics


class Annealed(TargetObjective):
    """SCA's objective: the answer before the critic also counts, with a weight that falls from a half to 0."""

    def score(self, prediction: Prediction, task: TaskTensors, stage: Stage) -> Tensor:
        share = (1 - (stage.epoch + 1) / stage.epochs) / 2
        return share * target_loss(prediction.before, task) + (1 - share) * target_loss(prediction.after, task)


def costly_misses(logits: Tensor, truth: Tensor, cost: float) -> Tensor:
    """Each logit's binary cross-entropy, where a miss costs `cost` and a false alarm 1."""
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none") * (1 + (cost - 1) * truth)


def doubt_loss(doubt: Tensor, task: TaskTensors, cost: float) -> Tensor:
    return costly_misses(doubt, task.mislabelled.to(doubt.dtype), cost).sum()
