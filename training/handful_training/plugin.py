"""What a part from outside the package builds on. docs/extending.md describes it."""

from handful.bundle.manifest import Trunk
from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone, BackboneSection, LayeredBackbone
from handful_training.backbones.conv4 import Conv4, Conv4Config
from handful_training.critics.base import Critic, CriticSection, StepLogits, UnlabelledTargets
from handful_training.data.episodes import Episode, choose, deal
from handful_training.data.sampler import TasksSection
from handful_training.inner.base import InnerLoop, InnerSection, LearnedRates, StepLoss, descend
from handful_training.modulators.base import Modulator, ModulatorSection, Support
from handful_training.objectives.base import LearnerParts, Objective, ObjectiveSection
from handful_training.objectives.targets import TargetObjective
from handful_training.parts.component import Layout, Shapes, Tensors
from handful_training.parts.layers import count
from handful_training.parts.modulation import Film, Modulation
from handful_training.parts.task import (
    Prediction,
    Stage,
    TaskTensors,
    class_means,
    cross_entropy,
    target_accuracy,
    target_loss,
    target_truth,
)
from handful_training.trunks.base import Normalised, TrunkSection, write_with_weights

__all__ = [
    "Backbone",
    "BackboneSection",
    "Conv4",
    "Conv4Config",
    "Critic",
    "CriticSection",
    "Episode",
    "Film",
    "InnerLoop",
    "InnerSection",
    "LayeredBackbone",
    "Layout",
    "LearnedRates",
    "LearnerParts",
    "Modulation",
    "Modulator",
    "ModulatorSection",
    "Normalised",
    "Objective",
    "ObjectiveSection",
    "Prediction",
    "SettingsError",
    "Shapes",
    "Stage",
    "StepLogits",
    "StepLoss",
    "Support",
    "TargetObjective",
    "TaskTensors",
    "TasksSection",
    "Tensors",
    "Trunk",
    "TrunkSection",
    "UnlabelledTargets",
    "choose",
    "class_means",
    "count",
    "cross_entropy",
    "deal",
    "descend",
    "target_accuracy",
    "target_loss",
    "target_truth",
    "write_with_weights",
]
