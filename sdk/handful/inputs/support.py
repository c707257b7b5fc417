"""The labelled examples of a task, read and checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from handful.errors import TaskError
from handful.inputs.class_names import number_classes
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
    saved_by: str | None = None
    """From a classifier file: the id of the model that made it."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[Pair], settings: Settings, *, as_stored: bool = False) -> Self:
        """Spellings that nobody could tell apart are one class, unless the labels are `as_stored` in a classifier."""
        examples = [(source, checked_label(label, source)) for source, label in pairs]
        sources = [source for source, _ in examples]
        classes, class_numbers = number_classes([label for _, label in examples], as_stored=as_stored)
        if not classes:
            raise TaskError("the support has no images: give at least one for each class")
        settings.enforce("max_classes", len(classes), f"the support has {len(classes):,} classes")
        settings.enforce("max_support_images", len(sources), f"the support has {len(sources):,} images")
        return cls(classes, sources, class_numbers)

    @property
    def labels(self) -> list[Label]:
        """The label of each source."""
        return [self.classes[number] for number in self.class_numbers]
