"""Supports that a program holds: `{label: images}`, `[(image, label)]`, data sets, and images with `labels=`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from handful.core.errors import TaskError
from handful.core.wording import counted, some
from handful.features.value import Features
from handful.images.arrays import as_array
from handful.inputs.columns import LABEL_COLUMNS, Rows, image_in, is_slice, usual_column
from handful.inputs.data_sets import as_rows, is_data_set
from handful.inputs.folder_names import split_kind
from handful.inputs.items import ItemReader, as_items, is_one_item
from handful.inputs.labels import label_list, unboxed
from handful.inputs.paths import existing
from handful.inputs.source import Source
from handful.inputs.support import Pair
from handful.inputs.torch_data import is_batch

SUPPORT_FORMS = "a folder of class folders, {label: [images]}, [(image, label)], a CSV of image,label or a classifier"


def held_pairs(support: Any, reader: ItemReader) -> Iterable[Pair]:
    """A support that has labels of its own."""
    if isinstance(support, Features):
        raise _no_labels()
    if is_slice(support) or is_batch(support):
        return _grouped_pairs(_groups(support), reader)
    if isinstance(support, Mapping):
        if any(is_data_set(images) and split_kind(str(key)) for key, images in support.items()):
            raise TaskError(f"the support has the splits {some(support)}: pass one of them, as in support['train']")
        return _grouped_pairs(((images, label) for label, images in support.items()), reader)
    if rows := as_rows(support):
        return _row_pairs(rows, None, reader)
    entries = support if isinstance(support, Iterable) else [support]
    return _grouped_pairs((group for entry in entries for group in _groups(entry)), reader)


def labelled_pairs(images: Any, labels: object, reader: ItemReader) -> Iterable[Pair]:
    """scikit-learn's (X, y). A label belongs to an item of a list, or else to each image that the items hold."""
    rows = None if is_one_item(images) else as_rows(images)
    if rows and isinstance(labels, str):
        return _row_pairs(rows, labels, reader)
    values = label_list(labels)
    if isinstance(images, str | os.PathLike) and (listing := reader.listing(existing(images, "the support"))):
        sources = listing.images
    elif is_one_item(images):
        sources = reader.every([images])
    else:
        items = rows.images if rows else _first_axis(images) if hasattr(images, "__array__") else as_items(images)
        if len(items) == len(values):
            return _item_pairs(items, values, reader)
        sources = reader.every(items)
    if len(sources) != len(values):
        raise TaskError(
            f"the support has {counted(len(sources), 'image')} and {counted(len(values), 'label')}: give one label"
            " for each image, in the same order"
        )
    return _named_by_class(list(zip(sources, map(unboxed, values), strict=True)))


def _groups(entry: Any) -> Iterable[tuple[object, object]]:
    """One entry of a list: a pair or a data set's row, or a batch of either."""
    is_many = is_slice(entry)
    if isinstance(entry, Mapping) and (column := usual_column(entry, LABEL_COLUMNS)) is not None:
        entry = image_in(entry), entry[column]
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise _no_labels()
    images, label = entry
    return zip(as_items(images), label_list(label), strict=True) if is_many or is_batch(entry) else [(images, label)]


def _grouped_pairs(groups: Iterable[tuple[object, object]], reader: ItemReader) -> Iterable[Pair]:
    """Each group is one image or many, and their label."""
    items: list[object] = []
    labels: list[object] = []
    for images, label in groups:
        if not (members := as_items(images)):
            raise _empty_class(label)
        items += members
        labels += [label] * len(members)
    return _item_pairs(items, labels, reader)


def _row_pairs(rows: Rows, column: str | None, reader: ItemReader) -> Iterable[Pair]:
    # Before the labels, for which a data set may have to load every image.
    reader.settings.enforce("max_support_images", len(rows.images), f"the support has {len(rows.images):,} images")
    return _item_pairs(rows.images, list(rows.labels(column)), reader)


def _first_axis(images: object) -> list[object]:
    """Beside labels, the first axis of an array always counts images."""
    array = as_array(images)
    if array.dtype.kind in "OU" and array.shape[1:] in ((), (1,)):
        return list(array.ravel())
    if array.ndim < 3:
        raise TaskError(
            f"the support is an array of shape {array.shape}, and its rows are not images: pass (n, height, width),"
            " (n, height, width, channels), or the Features that model.embed makes"
        )
    return list(array)


def _item_pairs(items: Sequence[object], labels: Sequence[object], reader: ItemReader) -> Iterable[Pair]:
    labels = [unboxed(label) for label in labels]
    groups = zip(reader.each(items, _places(labels)), labels, strict=True)
    pairs = [(source, label) for sources, label in groups for source in sources]
    filled = {str(label) for _, label in pairs}
    for label in labels:
        if str(label) not in filled:
            raise _empty_class(label)
    return _named_by_class(pairs)


def _named_by_class(pairs: Sequence[Pair]) -> list[Pair]:
    """Features of images in memory are named by index. As examples they get the names that those images would."""
    places = _places(label for _, label in pairs)
    return [
        (replace(source, name=place) if _is_numbered(source) else source, label)
        for (source, label), place in zip(pairs, places, strict=True)
    ]


def _is_numbered(source: Source) -> bool:
    return source.content is None and source.features is not None and source.name.isdecimal()


def _places(labels: Iterable[object]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for label in map(str, labels):
        yield f"{label}/{counts[label]}"
        counts[label] += 1


def _empty_class(label: object) -> TaskError:
    return TaskError(f"the class {label!r} has no images: add some, or remove it")


def _no_labels() -> TaskError:
    return TaskError(f"the support has no labels that handful can find: give them as labels=, or pass {SUPPORT_FORMS}")
