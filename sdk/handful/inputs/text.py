"""Words that stand where an example image may."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from handful.core.errors import LimitError, TaskError
from handful.features.rows import FeatureRow
from handful.inputs.class_names import class_key
from handful.inputs.labels import Label
from handful.inputs.source import SUPPORT, Source

MOST_LETTERS = 500
SHOWN_LETTERS = 40
NOT_TEXT = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Text:
    """Words that describe a class or a search, such as `Text("a straw hat")`. A plain string is always a path."""

    words: str

    def __post_init__(self) -> None:
        if not isinstance(self.words, str):
            raise TaskError(f"a Text is made of a string, and not of {type(self.words).__name__}: pass the words")
        if len(self.words) > MOST_LETTERS:
            raise LimitError(
                f"the text {shortened(self.words)} has {len(self.words):,} letters, and the limit is {MOST_LETTERS}:"
                " use a few words"
            )
        if NOT_TEXT.search(self.words):
            raise TaskError(
                f"the text {shortened(self.words)} is not valid Unicode: type it again, or save it as UTF-8"
            )
        if not class_key(self.words):
            raise TaskError("a text is empty: write what the images show, such as 'a straw hat'")

    def __str__(self) -> str:
        return self.words

    @property
    def key(self) -> str:
        """Internal: what the text encoder reads. It is the same for all spellings that it could not tell apart."""
        return class_key(self.words).lower()


@dataclass(frozen=True, eq=False, slots=True)
class TextSource(Source):
    """An example that is words. Its name is those words."""

    text: Text = field(kw_only=True)
    encoder: str | None = field(default=None, kw_only=True)
    """The fingerprint of the text encoder that made its `features`."""

    @classmethod
    def of(
        cls, text: Text, name: str | None = None, features: FeatureRow | None = None, encoder: str | None = None
    ) -> "TextSource":
        return cls(name or class_key(text.words), None, SUPPORT, features, text=text, encoder=encoder)

    def __str__(self) -> str:
        return f"the text {shortened(self.text.words)}"

    def digest(self) -> bytes:
        return hashlib.sha256(f"text {self.text.key}".encode()).digest()


def without_repeated_texts(examples: Iterable[tuple[Source, Label]]) -> list[tuple[Source, Label]]:
    """Words count once in their class, and cannot stand for two."""
    owners: dict[str, Label] = {}
    kept = []
    for source, label in examples:
        if isinstance(source, TextSource):
            if source.text.key in owners:
                if class_key(str(owner := owners[source.text.key])) != class_key(str(label)):
                    raise repeated(source.text, owner, label)
                continue
            owners[source.text.key] = label
        kept.append((source, label))
    return kept


def named_classes(names: Iterable[str]) -> dict[str, Text]:
    """Each name as the words of its own class."""
    classes: dict[str, Text] = {}
    keys = set()
    for number, name in enumerate(names, start=1):
        if not class_key(name):
            raise TaskError(f"class name number {number} is empty: fill it in, or remove its comma")
        if (text := Text(name.strip())).key in keys:
            raise TaskError(f"the class name {shortened(text.words)} is repeated: give each class once")
        keys.add(text.key)
        classes[text.words] = text
    return classes


def repeated(text: Text, first: Label, second: Label) -> TaskError:
    return TaskError(
        f"the text {shortened(text.words)} is repeated in the classes {first!r} and {second!r}: give each class words"
        " of its own"
    )


def shortened(words: str) -> str:
    return repr(words if len(words) <= SHOWN_LETTERS else f"{words[:SHOWN_LETTERS]}...")
