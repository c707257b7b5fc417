"""Class names that look alike: one class where nobody could mean two, and otherwise a warning."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.labels import Label

logger = logging.getLogger(__name__)

# The joiners U+200C and U+200D are not among them: they change Persian words and emoji.
INVISIBLE = re.compile("[\x00\u00ad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
JOINERS = re.compile("[\u200c\u200d\ufe00-\ufe0f]")
SEPARATORS = re.compile("[ _\\-\u2010-\u2015\u2212]")
# Cyrillic and Greek letters, and typographic quotes, with the ASCII that they are taken for.
TWINS = str.maketrans(
    "\u0430\u0432\u0435\u043a\u043c\u043d\u043e\u0440\u0441\u0442\u0443\u0445\u0456\u0458\u0455\u03bf\u2018\u2019\u201c\u201d",
    "abekmhopctyxijso''\"\"",
)


def number_classes(labels: Sequence[Label], *, as_stored: bool = False) -> tuple[list[Label], list[int]]:
    """The classes in the order of their first appearance, and each label's place among them."""
    spellings = [label for _, label in dict.fromkeys((str(label), label) for label in labels)]
    groups = _grouped(spellings, _composed if as_stored else class_key)
    for first, *others in groups:
        if other := [label for label in others if isinstance(label, str) != isinstance(first, str)]:
            raise TaskError(f"the labels {first!r} and {other[0]!r} read the same as text: use one of them")

    classes = [min(group, key=lambda label: _composed(str(label)) != class_key(str(label))) for group in groups]
    if merged := [group for group in groups if len(_grouped(group, _composed)) > 1]:
        logger.warning("these spellings differ only in spacing or width, and are one class: %s", _listed(merged))
    if not as_stored and (alike := [group for group in _grouped(classes, _looks) if len(group) > 1]):
        logger.warning("these classes look alike, so spell them alike if they are one: %s", _listed(alike))
    numbers = {str(label): number for number, group in enumerate(groups) for label in group}
    return classes, [numbers[str(label)] for label in labels]


def class_key(name: str) -> str:
    """The same for all spellings of one class."""
    name = " ".join(INVISIBLE.sub("", name).split())
    if len(name) > 1:  # Where the classes are single letters, their width may be the point.
        name = OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name)
    return _composed(name)


# macOS stores an accent apart from its letter, so one name can come in two forms.
_composed = partial(unicodedata.normalize, "NFC")


def _looks(name: str) -> str:
    plain = unicodedata.normalize("NFKC", JOINERS.sub("", class_key(name))).casefold()
    return SEPARATORS.sub(" ", plain).translate(TWINS)


def _grouped(labels: Iterable[Label], key: Callable[[str], str]) -> list[list[Label]]:
    groups: dict[str, list[Label]] = {}
    for label in labels:
        groups.setdefault(key(str(label)), []).append(label)
    return list(groups.values())


def _listed(groups: Iterable[list[Label]]) -> str:
    return some([" and ".join(map(repr, group)) for group in groups])
