"""The part of a learner that only training uses. The exported graphs do not contain it."""

from abc import abstractmethod
from typing import Protocol

from torch import Tensor

from handful_training.backbones.base import Backbone
from handful_training.critics.base import Critic, UnlabelledTargets
from handful_training.inner.base import InnerLoop
from handful_training.modulators.base import Modulator
from handful_training.parts.component import Component, Layout, Section, Tensors
from handful_training.parts.state import Adaptation
from handful_training.parts.task import Stage, TaskTensors


class LearnerParts(Protocol):
    """What an objective may use of the learner that it trains."""

    backbone: Backbone
    modulator: Modulator
    inner: InnerLoop
    critic: Critic

    def adapt_for_training(self, task: TaskTensors, second_order: bool) -> tuple[Adaptation, UnlabelledTargets]: ...


class ObjectiveSection(Section):
    @abstractmethod
    def build(self, layout: Layout, backbone: Backbone) -> "Objective": ...


class Objective(Component):
    most_classes: int | None = None
    """How many training classes it can tell apart, if it reads a task's `class_ids`."""

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        """The outer loss of one task, and the metrics to log, which include `accuracy`."""
        raise NotImplementedError
