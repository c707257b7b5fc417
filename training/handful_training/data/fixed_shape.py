"""The papers' tasks: N classes, each with K support images and Q targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from handful_training.data.episodes import QUARTER_TURNS, Episode, Rows, choose, deal
from handful_training.data.sampler import TasksSection
from handful_training.parts.component import Layout


class FixedTasks(TasksSection):
    kind: Literal["fixed"] = "fixed"
    one_shape: ClassVar[bool] = True
    ways: int = Field(default=5, ge=2)
    shots: int = Field(default=1, ge=1)
    targets: int = Field(default=15, ge=1)
    """The number of targets in each class."""
    validation_targets: int | None = Field(default=None, ge=1)
    """The number of targets in each class outside training, if it differs."""
    rotate: bool = False
    """In training, rotate each class of a task by a random multiple of 90 degrees."""

    @property
    def tested_targets(self) -> int:
        return self.validation_targets or self.targets

    @property
    def min_classes(self) -> int:
        return self.ways

    @property
    def min_images(self) -> int:
        return self.shots + max(self.targets, self.tested_targets)

    def layout(self, input_shape: tuple[int, ...]) -> Layout:
        return Layout(input_shape, self.ways, self.shots, self.ways * self.targets)

    def draw(self, classes: Sequence[Rows], rng: np.random.Generator, *, training: bool) -> Episode:
        targets = self.targets if training else self.tested_targets
        episode = deal(choose(classes, self.ways, rng), [self.shots] * self.ways, [targets] * self.ways, rng)
        if self.rotate and training:
            return replace(episode, quarter_turns=rng.integers(QUARTER_TURNS, size=self.ways))
        return episode
