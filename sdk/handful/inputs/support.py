"""The labelled examples of a task, read and checked."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from handful.errors import TaskError
from handful.inputs.labels import Label, checked_label
from handful.inputs.source import Source
from handful.settings import Settings

Pair: TypeAlias = tuple[Source, object]
"""An example with its label as it was given, not checked yet."""


@dataclass(frozen=True, eq=False)
class Support:
    classes: list[Label]
    """In the order of their first appearance."""
    sources: list[Source]
    class_numbers: list[int]
    """For each source, its place in `classes`."""
    saved_features: Callable[[str], np.ndarray | None] | None = None
    """From a classifier file: given an embedder's fingerprint, the features that it made, if the file has them."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[Pair], settings: Settings, *, least_classes: int = 2) -> Self:
        sources = []
        class_numbers = []
        seen: dict[str, tuple[int, Label]] = {}
        for source, given in pairs:
            label = checked_label(given, source)
            # macOS stores an accent apart from its letter, so one name can come in two forms.
            number, first = seen.setdefault(unicodedata.normalize("NFC", str(label)), (len(seen), label))
            if isinstance(first, str) != isinstance(label, str):
                raise TaskError(f"the labels {first!r} and {label!r} read the same as text: use one of them")
            sources.append(source)
            class_numbers.append(number)

        classes = [label for _, label in seen.values()]
        if not classes:
            raise TaskError("the support has no images: give at least one for each of two or more classes")
        if len(classes) < least_classes:
            raise TaskError(f"the support has only one class, {classes[0]!r}: add examples of at least one other")
        settings.enforce("max_classes", len(classes), f"the support has {len(classes):,} classes")
        settings.enforce("max_support_images", len(sources), f"the support has {len(sources):,} images")
        return cls(classes, sources, class_numbers)

    @property
    def labels(self) -> list[Label]:
        """The label of each source."""
        return [self.classes[number] for number in self.class_numbers]
