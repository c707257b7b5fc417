"""Ordinary training, as for Baseline and Baseline++: tell all the training classes apart. Tasks only supply images."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.objectives.base import LearnerParts, Objective, ObjectiveSection
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.task import Stage, TaskTensors


class ClassesConfig(ObjectiveSection):
    kind: Literal["classes"] = "classes"
    most_classes: PositiveInt = 4096
    """The size of the classifier. The data may have fewer."""

    def build(self, layout: Layout, backbone: Backbone) -> "ClassificationObjective":
        if not (classifier := backbone.new_classifier(self.most_classes)):
            raise SettingsError('objective.kind = "classes" trains an embedding: set backbone.kind = "transfer"')
        return ClassificationObjective(classifier, self.most_classes)


class ClassificationObjective(Objective):
    def __init__(self, classifier: Tensors, most_classes: int) -> None:
        super().__init__()
        self.classifier = nn.ParameterDict(list(classifier.items()))
        self.most_classes = most_classes

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        backbone = learner.backbone
        embeddings = backbone.encode(backbone.standardise(torch.cat([task.support, task.target])))
        logits = backbone(dict(self.classifier), backbone.context_type(), embeddings, 0)
        accuracy = (logits.argmax(1) == task.class_ids).float().mean()
        return functional.cross_entropy(logits, task.class_ids), {"accuracy": accuracy}
