"""What a config's `[tasks]` table is: the rule by which tasks are drawn from a set."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from handful_training.data.episodes import Episode, Rows
from handful_training.parts.component import Layout, Section


class TasksSection(Section):
    """It also says whether all its tasks have `one_shape`, and whether it may `rotate` their classes."""

    @property
    @abstractmethod
    def min_classes(self) -> int:
        """A set with fewer is left out."""

    @property
    @abstractmethod
    def min_images(self) -> int:
        """A class with fewer is left out."""

    @abstractmethod
    def layout(self, input_shape: tuple[int, ...]) -> Layout:
        """The sizes of its largest task."""

    @abstractmethod
    def draw(self, classes: Sequence[Rows], rng: np.random.Generator, *, training: bool) -> Episode:
        """One task from the rows of each class. All chance comes from `rng`."""
