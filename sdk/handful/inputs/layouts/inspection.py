"""Inspection sets, as MVTec lays them out: `train/good`, `test/<kind of defect>` and `ground_truth`."""

import re

from handful.core.errors import TaskError
from handful.core.wording import some
from handful.inputs.companions import MASK, WORDS
from handful.inputs.folder_names import is_container, is_held_out, split_kind
from handful.inputs.folders import Listing
from handful.inputs.layouts.data_set import DataSet
from handful.inputs.layouts.splits import of_splits
from handful.inputs.layouts.tree import Folder, tree_of

GOOD_NAMES = ("good", "ok", "normal")


def read(listing: Listing) -> DataSet | None:
    top = tree_of(listing)
    products = [top] if _is_product(top) else list(top.filled.values())
    if not products or not all(map(_is_product, products)):
        return None
    if len(products) > 1:
        raise TaskError(
            f"{listing.name} holds an inspection set for each of {some(top.filled, 3)}: pass one of those folders"
        )
    splits = [split for name, split in products[0].filled.items() if split_kind(name) or is_held_out(name)]
    for split in splits:
        kinds = [name for name in split.children if not is_container(name) and not re.fullmatch(WORDS[MASK], name)]
        split.children = {name: split.children[name] for name in kinds}
    return of_splits(listing, [split for split in splits if split.filled])


def _is_product(folder: Folder) -> bool:
    """Its training split has good parts alone."""
    trained = [kind for name, split in folder.filled.items() if split_kind(name) == "training" for kind in split.filled]
    return len(trained) == 1 and trained[0].lower() in GOOD_NAMES
