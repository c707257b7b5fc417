"""Reptile (Nichol et al. 2018): train on all of a task's images, and move the initial weights towards the result."""

from typing import Literal

import torch
from torch import Tensor

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.objectives.base import LearnerParts, Objective, ObjectiveSection
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.task import Stage, TaskTensors, target_accuracy, target_truth


class ReptileConfig(ObjectiveSection):
    kind: Literal["reptile"] = "reptile"

    def build(self, layout: Layout, backbone: Backbone) -> Objective:
        if not backbone.initial or len(backbone.initial) < len(list(backbone.parameters())):
            raise SettingsError(
                "Reptile learns only weights that adapt, so the backbone must have no others: "
                "take conv4 with trunk_blocks = 0 and norm = { scale = false, shift = false }"
            )
        return Reptile()


class Reptile(Objective):
    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        """Half the squared distance, whose gradient is the paper's update. The accuracy is on images trained on."""
        labels = torch.cat([task.support_labels, target_truth(task).to(task.support_labels.dtype)])
        whole = task._replace(support=torch.cat([task.support, task.target]), support_labels=labels)
        with torch.no_grad():
            adapted, targets = learner.adapt_for_training(whole, second_order=False)
            accuracy = target_accuracy(targets.logits(adapted.path[-1], 0), task)
        moves = [adapted.path[-1][name] - weight for name, weight in learner.backbone.initial.items()]
        return torch.stack([move.square().sum() for move in moves]).sum() / 2, {"accuracy": accuracy}
