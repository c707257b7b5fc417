"""Telling a person's correction from what a spreadsheet does to a label by itself, such as making 7 of 007."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from handful.core.errors import TaskError
from handful.core.wording import printable, some
from handful.inputs.class_names import class_key
from handful.inputs.labels import Label
from handful.inputs.table import GUARD

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
DATE = re.compile(rf"(?=.*\d)(?:[\d\s.,:/$€£%()-]|{MONTH}|[ap]m|t(?=\d))+", re.IGNORECASE)
"""Also a time, a fraction or an amount of money."""
MAX_DATE_LETTERS = 30
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?%?", re.IGNORECASE)


def as_meant(rows: Sequence[tuple[Label | None, Label | None]], classes: Iterable[Label] = ()) -> list[Label | None]:
    """Each row is the label that it had, if that is known, and the one that it reads now."""
    known = {_text(label): label for label in (*classes, *(old for old, _ in rows)) if label is not None}
    readings: dict[Label, Counter[str]] = defaultdict(Counter)
    for old, new in rows:
        if old is not None and new is not None:
            readings[old][_text(new)] += 1
    # A spreadsheet changes every cell of a class in the same way, and a person does not.
    retyped: dict[Label, str] = {}
    for label, texts in readings.items():
        if _text(label) not in texts and (found := _retyped(_text(label), texts)):
            retyped[label] = found
    written = {_text(new) for _, new in rows if new is not None}

    def meant(old: Label | None, new: Label) -> Label:
        text = _text(new)
        if old is not None and text in (_text(old), retyped.get(old)):
            return old
        fitting = [label for label, reading in retyped.items() if reading == text]
        if text in known:
            fitting.append(known[text])
        fitting = fitting or [
            label for key, label in known.items() if key not in written and _is_same_number(key, text)
        ]
        if len(fitting) > 1:
            raise TaskError(
                f"the label {text} may stand for the class {some([repr(label) for label in fitting])}, which a"
                " spreadsheet has made alike: export again, and import the label column there as text"
            )
        return fitting[0] if fitting else new

    meanings = {row: None if row[1] is None else meant(row[0], row[1]) for row in set(rows)}
    return [meanings[row] for row in rows]


def _retyped(label: str, readings: Counter[str]) -> str | None:
    """The most common of the readings that a spreadsheet could have made of the label."""
    return next((text for text, _ in readings.most_common() if _could_become(label, text)), None)


def _could_become(label: str, text: str) -> bool:
    if NUMBER.fullmatch(label):
        return _is_same_number(label, text)
    if label.lower() in ("true", "false"):
        return text.lower() == label.lower()
    if not label.isascii() and "?" in text:  # It was saved in a code page that lacks those letters.
        return re.sub(r"[^ -~]|\?", "", label) == text.replace("?", "")
    return all(len(each) <= MAX_DATE_LETTERS and DATE.fullmatch(each) for each in (label, text))


def _is_same_number(label: str, text: str) -> bool:
    """A long number is cut to a few digits and an exponent."""
    if NUMBER.fullmatch(label) and NUMBER.fullmatch(text):
        with suppress(ValueError):
            return math.isclose(_number(label), _number(text), rel_tol=5e-3 if "e" in text.lower() else 1e-14)
    return False


def _number(text: str) -> float:
    return float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)


def _text(label: Label) -> str:
    """As it comes back from our CSV."""
    return class_key(printable(label)).removeprefix(GUARD).lstrip()
