"""Supports that a program holds: `{label: images}`, `[(image, label)]`, and images with `labels=`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from handful.errors import TaskError
from handful.inputs.items import ItemReader, as_items, is_one_item
from handful.inputs.labels import label_list
from handful.inputs.paths import as_path, exists, hint_for_missing
from handful.inputs.source import Source
from handful.inputs.support import Pair


def grouped_pairs(groups: Iterable[tuple[object, object]], reader: ItemReader) -> Iterator[Pair]:
    """Each group is one image or many, and their label."""
    items: list[object] = []
    labels: list[object] = []
    for images, label in groups:
        if not (members := as_items(images)):
            raise _empty_class(label)
        items += members
        labels += [label] * len(members)
    return _item_pairs(items, labels, reader)


def labelled_pairs(images: Any, labels: object, reader: ItemReader) -> Iterable[Pair]:
    """scikit-learn's (X, y). A label belongs to an item of a list, or else to each image that the items hold."""
    values = label_list(labels)
    if is_one_item(images):
        sources = _sources_of_one(images, reader)
    else:
        items = _rows(images) if hasattr(images, "__array__") else as_items(images)
        if len(items) == len(values):
            return _item_pairs(items, values, reader)
        sources = [source for sources in reader.each(items, range(len(items))) for source in sources]
    if len(sources) != len(values):
        raise TaskError(
            f"the support has {len(sources):,} images and {len(values):,} labels: give one label for each image,"
            " in the same order"
        )
    return zip(sources, values, strict=True)


def _sources_of_one(item: object, reader: ItemReader) -> list[Source]:
    if isinstance(item, str | os.PathLike):
        if not exists(path := as_path(item)):
            raise TaskError(f"the support {path} does not exist: {hint_for_missing(item)}")
        if listing := reader.listing(path):
            return listing.images
    [sources] = reader.each([item], [0])
    return sources


def _rows(images: object) -> list[object]:
    """Beside labels, the first axis of an array always counts images."""
    array = np.asarray(images)
    if array.dtype.kind in "OU" and array.shape[1:] in ((), (1,)):
        return list(array.ravel())
    if array.ndim < 3:
        raise TaskError(
            f"the support is an array of shape {array.shape}, and its rows are not images: pass (n, height, width),"
            " (n, height, width, channels), or the Features that model.embed makes"
        )
    return list(array)


def _item_pairs(items: Sequence[object], labels: Sequence[object], reader: ItemReader) -> Iterator[Pair]:
    filled = set()
    for sources, label in zip(reader.each(items, _numbered(labels)), labels, strict=True):
        if sources:
            filled.add(str(label))
        yield from ((source, label) for source in sources)
    for label in labels:
        if str(label) not in filled:
            raise _empty_class(label)


def _numbered(labels: Iterable[object]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for label in map(str, labels):
        yield f"{label}/{counts[label]}"
        counts[label] += 1


def _empty_class(label: object) -> TaskError:
    return TaskError(f"the class {label!r} has no images: add some, or remove it")
