"""Telling the `train` and `val` folders of a published data set from classes that are called so."""

import re
from collections.abc import Collection, Mapping
from typing import Literal

HELD_OUT_WORDS = frozenset(
    {"val", "valid", "validate", "validation", "dev", "test", "tests", "testing", "eval", "evaluation", "holdout"}
)
TRAINING_WORDS = frozenset({"train", "training", "trainval"})
# As in `test_set` and `Training Images`.
FILLERS = re.compile("(data)?(sets?)?$|^(images?|imgs?|split|seg|dir|folder)$")


def split_kind(name: str) -> Literal["training", "held out"] | None:
    """`train2017` is a split, and `train station` is not."""
    words = _words(name)
    return _kind(words) if len(words) == 1 else None


def find_splits(folders: Mapping[str, Collection[str]]) -> list[str]:
    """The splits among folders that hold images, each given with its subfolders. Empty if they are classes."""
    words = {name: _words(name) for name in folders}
    rests = {frozenset(each - TRAINING_WORDS - HELD_OUT_WORDS) for each in words.values()}
    if len({frozenset(each) for each in words.values()}) > 1 and len(rests) == 1 and all(map(_kind, words.values())):
        return list(folders)  # Also `signs_train` beside `signs_test`.
    splits = [name for name in folders if split_kind(name)]
    with_classes = [name for name in splits if len(folders[name]) > (len(splits) < len(folders))]
    # Beside a folder of another name, a lone `train` may be the vehicle.
    is_sure = len(splits) == len(folders) or len({split_kind(name) for name in splits}) > 1
    return splits if with_classes and is_sure else []


def is_held_out(name: str) -> bool:
    return _kind(_words(name)) == "held out"


def _words(name: str) -> set[str]:
    return {FILLERS.sub("", word) for word in re.findall(r"[^\W\d_]+", name.casefold())} - {""}


def _kind(words: set[str]) -> Literal["training", "held out"] | None:
    return "training" if words & TRAINING_WORDS else "held out" if words & HELD_OUT_WORDS else None
