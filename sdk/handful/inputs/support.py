"""The labelled examples of a task, read and checked."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath
from typing import Self, TypeAlias

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs.class_names import number_classes
from handful.inputs.labels import Label, checked_label
from handful.inputs.source import Source
from handful.inputs.text import TextSource, without_repeated_texts

Pair: TypeAlias = tuple[Source, object]
"""An example with its label as it was given, not checked yet."""

MOST_IN_PILE = 512
NONE_OF_THESE = "_none_of_these"
"""The label of examples that belong to no class. The model learns them as a class, and reports it as `unknown`."""


@dataclass(frozen=True, eq=False)
class Support:
    classes: list[Label]
    """In the order of their first appearance, NONE_OF_THESE included."""
    sources: list[Source]
    """No two have the same name."""
    class_numbers: list[int]
    """For each source, its place in `classes`."""
    pile: Sequence[Source] = ()
    """Unlabelled images that the critic learns from, before any target."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[Pair], settings: Settings, *, as_stored: bool = False) -> Self:
        """Spellings that nobody could tell apart are one class, unless the labels are `as_stored` in a classifier."""
        examples = without_repeated_texts((source, checked_label(label, source)) for source, label in pairs)
        sources = list(_named_apart([source for source, _ in examples]))
        classes, class_numbers = number_classes([label for _, label in examples], as_stored=as_stored)
        if classes == [NONE_OF_THESE]:
            raise TaskError("the support's images are all of no class: give at least one for each class")
        if not classes:
            raise TaskError("the support has no images: give at least one for each class")
        settings.enforce("max_classes", len(classes), f"the support has {len(classes):,} classes")
        settings.enforce("max_support_images", len(sources), f"the support has {len(sources):,} images")
        return cls(classes, sources, class_numbers)

    def with_pile(self, pile: Sequence[Source]) -> Self:
        """The critic reads only so many, so the rest are never embedded. The names choose, whatever their order."""
        by_chance = sorted(pile, key=lambda source: zlib.crc32(source.name.encode(errors="replace")))
        return replace(self, pile=by_chance[:MOST_IN_PILE])

    def without_words(self) -> Self:
        """Its images alone, and the classes that have any. It may be empty."""
        rows = [row for row, source in enumerate(self.sources) if not isinstance(source, TextSource)]
        kept = {old: new for new, old in enumerate(dict.fromkeys(self.class_numbers[row] for row in rows))}
        return replace(
            self,
            classes=[self.classes[number] for number in kept],
            sources=[self.sources[row] for row in rows],
            class_numbers=[kept[self.class_numbers[row]] for row in rows],
        )

    @property
    def has_words(self) -> bool:
        return any(isinstance(source, TextSource) for source in self.sources)

    @property
    def classes_without_images(self) -> set[Label]:
        return set(self.classes) - set(self.without_words().classes) if self.has_words else set()

    @property
    def labels(self) -> list[Label]:
        """The label of each source."""
        return [self.classes[number] for number in self.class_numbers]

    @property
    def real_classes(self) -> list[Label]:
        """Those that a target can get."""
        return [label for label in self.classes if label != NONE_OF_THESE]


def _named_apart(sources: list[Source]) -> Iterator[Source]:
    """Results and `Classifier.remove` know an example by its name, so a name that is taken gets a number."""
    taken = {source.name for source in sources}
    spares: dict[str, Iterator[str]] = {}
    for source in sources:
        if source.name in spares:
            taken.add(name := next(name for name in spares[source.name] if name not in taken))
            yield replace(source, name=name)
        else:
            spares[source.name] = _names_like(source.name)
            yield source


def _names_like(name: str) -> Iterator[str]:
    """`cat/0` counts on, and `cat/a.jpg` becomes `cat/a (2).jpg`."""
    folder, slash, last = name.rpartition("/")
    if last.isdecimal():
        yield from (f"{folder}{slash}{number}" for number in count(int(last) + 1))
    suffix = PurePosixPath(last).suffix
    yield from (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in count(2))
