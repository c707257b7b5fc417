"""What a folder's name says: that it is a split, that it only holds the images, or that they have no label."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Literal

HELD_OUT_WORDS = frozenset(
    {"val", "valid", "validate", "validation", "dev", "test", "tests", "testing", "eval", "evaluation", "holdout"}
)
TRAINING_WORDS = frozenset({"train", "training", "trainval"})
# As in `test_set` and `Training Images`.
FILLERS = re.compile("(data)?(sets?)?$|^(images?|imgs?|split|seg|dir|folder|public|private|mixed)$")
CONTAINERS = re.compile(
    r"((all|raw|jpe?g|png)[_ -]?)?(images?|imgs?|photos|pictures|files|data|datasets?)|voc(devkit|\d+)|obj(_\w+_data)?"
    r"|labell?ed",
    re.IGNORECASE,
)
UNKNOWN_FOLDER = "_unknown"
UNSURE_FOLDER = "_unsure"
# What `--sort-into`, CVAT, FiftyOne and Roboflow write in place of a class.
NO_LABEL_NAMES = frozenset({UNKNOWN_FOLDER, UNSURE_FOLDER, "no_label", "_unlabeled", "unlabeled", "unlabelled"})


def means_no_label(name: str, others: Iterable[str] = ()) -> bool:
    """Beside `labelled`, `unlabelled` is a class, as it is of bottles."""
    opposite = re.sub("^(un|no_)", "", name := name.lower())
    return name in NO_LABEL_NAMES and (opposite == name or opposite not in map(str.lower, others))


@lru_cache(maxsize=1 << 12)
def is_container(name: str) -> bool:
    """Such as `images` or `train`: it says nothing of what the images show."""
    return bool(CONTAINERS.fullmatch(name) or split_kind(name))


def telling_folders(path: str) -> tuple[str, ...]:
    """The folders on an image's path that might name its class."""
    return tuple(folder for folder in path.split("/")[:-1] if not is_container(folder))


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
