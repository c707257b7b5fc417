"""Corrections to the set critic, for tasks unlike those that it was trained on. They learn nothing.

The critic measures from the task's own centre, so with few examples it cannot tell that a whole pile is out of
distribution. The guard measures from the centre of the training images. It also reduces the critic's weight when there
are more classes than in training, and calibrates the probabilities.
"""

import math
from typing import NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from handful_training.backbones.ridge import RidgeFit, view_directions
from handful_training.parts.component import Section, renamed_key
from handful_training.parts.layers import columns, count
from handful_training.parts.task import Prediction

SHARPENING_TERMS = 6
OUTLIER_SHARPNESS = 30
FULL_DISCOUNT_AT = 5
"""The multiple of `trained_ways` at which `many_class_discount` applies in full."""


class TaskStatistics(NamedTuple):
    """The statistics of a task that the guard reads. Its cosines weight all views equally."""

    ways: Tensor
    examples: Tensor
    mean_inverse_shots: Tensor
    """The mean of one over each class's shots."""
    nearest_class_cosine: Tensor
    """[T]: each target's cosine to its nearest class."""
    inter_class_cosine: Tensor
    """[T], all the same: the classes' mean cosine to each other."""

    @classmethod
    def of(cls, fit: RidgeFit, targets: Tensor) -> "TaskStatistics":
        views, ways = fit.view_weights.shape[0], count(fit.prototypes)
        classes, points = (view_directions(each, each.new_zeros(()), views)[0] for each in (fit.prototypes, targets))
        between = (classes.sum(0).square().sum() - classes.square().sum()) / (ways * (ways - 1)).clamp(min=1)
        nearest, inverse_shots = (points @ classes.T).amax(1) / views, fit.labels.sum(0).reciprocal().mean()
        return cls(ways, count(fit.labels), inverse_shots, nearest, (between / views).expand_as(nearest))


class Guard(Section):
    """`benchmarks.default_model.guard` chooses these on validation sets. The defaults are the default model's."""

    trained_ways: PositiveInt = 20
    """The largest number of classes in all but a few training tasks."""
    outlier_cosine: float = renamed_key("outlier_cosine", "foreign_cosine", default=0.125)
    outlier_slope: float = renamed_key("outlier_slope", "foreign_share", default=0.3)
    """How much the threshold for outliers, `outlier_cosine`, rises with the inter-class cosine."""
    two_example_weight: float = renamed_key("two_example_weight", "pair_say", default=0.5, ge=0, le=1)
    """The critic's weight when the support has two examples in all. It then often splits an even pile wrongly."""
    many_class_discount: float = renamed_key("many_class_discount", "fade", default=1.25, ge=0)
    """How far the critic's weight falls with many classes. At 1.25 it reaches 0 with 5 or more examples a class."""
    unknown_shift: float = 0.5
    """Subtracted from the logit of `unknown`, times log(ways / `trained_ways`) where that is positive."""
    sharpening: tuple[float, ...] = Field(
        default=(0.172, -0.071, 0.202, -0.189, 0.249, -0.033), min_length=SHARPENING_TERMS, max_length=SHARPENING_TERMS
    )
    """The weights of `sharpening_terms`."""

    def revise(self, prediction: Prediction, statistics: TaskStatistics) -> Prediction:
        """Apply the corrections. A target's answer before the critic stays independent of the other targets."""
        before, after, unknown_before, unknown, *_ = prediction
        assert unknown_before is not None and unknown is not None
        ways, examples, mean_inverse_shots, nearest_class_cosine, inter_class_cosine = statistics
        log_excess_ways = self._log_excess_ways(ways)
        discount_share = (log_excess_ways / math.log(FULL_DISCOUNT_AT)).clamp(max=1)
        discount = self.many_class_discount * discount_share * (1 - mean_inverse_shots)
        critic_weight = (1 - discount).clamp(min=0) * (self.two_example_weight + examples - 2).clamp(max=1)
        after = torch.lerp(before.log_softmax(1), after.log_softmax(1), critic_weight)
        unknown = torch.lerp(unknown, unknown_before, discount_share)

        threshold = self.outlier_cosine + self.outlier_slope * inter_class_cosine
        outlier = OUTLIER_SHARPNESS * (threshold - nearest_class_cosine)
        before, after = (self._sharpened(each, statistics) for each in (before, after))
        shift = self.unknown_shift * log_excess_ways
        return Prediction(before, after, *((each - shift).maximum(outlier) for each in (unknown_before, unknown)))

    def sharpening_terms(self, logits: Tensor, statistics: TaskStatistics) -> Tensor:
        """[T, SHARPENING_TERMS]: the predictors of the log inverse temperature for each target."""
        entropy = -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
        inverse_shots, excess = statistics.mean_inverse_shots, self._log_excess_ways(statistics.ways)
        return columns(
            entropy, inverse_shots * entropy, inverse_shots, statistics.ways.log(), excess, inverse_shots * excess
        )

    def _sharpened(self, logits: Tensor, statistics: TaskStatistics) -> Tensor:
        """Scale each target's logits, which changes no label."""
        return logits * (self.sharpening_terms(logits, statistics) @ logits.new_tensor(self.sharpening)).exp()[:, None]

    def _log_excess_ways(self, ways: Tensor) -> Tensor:
        return (ways / self.trained_ways).log().clamp(min=0)
