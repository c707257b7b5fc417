"""PyTorch's data sets, loaders and batches."""

import threading
from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from handful.core.errors import TaskError
from handful.images.arrays import as_array
from handful.inputs.columns import Rows, image_column, image_in, label_values
from handful.inputs.labels import plain
from handful.inputs.paths import path_text
from handful.inputs.source import Stored

# A data set may share one open file between its items, since PyTorch never reads it from two threads.
_READING = threading.Lock()


def is_torch_data(value: Any) -> bool:
    """A data set that is read by index, or its loader. PyTorch takes any class that has a length and items."""
    data_set = value.dataset if _is_a(value, "DataLoader") else value
    if not hasattr(data_set, "__len__") or _is_a(data_set, "IterableDataset"):
        return False
    is_plain = hasattr(value, "__getitem__") and not hasattr(value, "__iter__") and not hasattr(value, "__array__")
    return is_plain or _is_a(value, "Dataset") or _is_a(value, "DataLoader")


def is_torch_stream(value: object) -> bool:
    return _is_a(value, "IterableDataset") or _is_a(value, "DataLoader")


def is_batch(value: object) -> bool:
    """What a DataLoader yields: a stack of images, and a label for each."""
    if not isinstance(value, tuple | list) or len(value) != 2 or getattr(value[0], "ndim", None) != 4:
        return False
    is_column = isinstance(value[1], tuple | list) or getattr(value[1], "ndim", None) in (1, 2)
    return is_column and len(value[0]) == len(value[1])


def torch_rows(data: Any) -> Rows:
    if _is_a(data, "DataLoader"):  # In the data set's order, so that shuffling does not change an image's name.
        drawn = data.sampler if data.batch_size or not data.batch_sampler else chain(*data.batch_sampler)
        places = [_origin(data.dataset, index) for index in sorted(set(map(int, drawn)))]
    else:
        places = [_origin(data, index) for index in range(len(data))]
    images: list[object] = [_image(*place) for place in places]
    return Rows(images, lambda column: [_label(*place, column) for place in places])


def _is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith("torch.") for kind in type(value).__mro__)


def _is_read_by(data_set: object, name: str) -> bool:
    """Whether its items come from that class, and not from a subclass that may change them."""
    return type(data_set).__getitem__.__qualname__ == f"{name}.__getitem__"  # type: ignore[index]


def _origin(data_set: Any, index: int) -> tuple[Any, int]:
    """The data set that really holds an item, which is the one that knows its file and its class's name."""
    if _is_read_by(data_set, "Subset"):
        return _origin(data_set.dataset, int(data_set.indices[index]))
    if _is_read_by(data_set, "ConcatDataset"):
        for part in data_set.datasets:
            if index < len(part):
                return _origin(part, index)
            index -= len(part)
    return data_set, index


def _image(data_set: Any, index: int) -> Stored:
    if not _is_read_by(data_set, "DatasetFolder"):
        return Stored(partial(_pixels, data_set, index))
    path = Path(data_set.samples[index][0])
    name = path_text((path.relative_to(data_set.root) if path.is_relative_to(data_set.root) else path).as_posix())
    is_plain = data_set.transform is None and getattr(data_set.loader, "__name__", "") == "default_loader"
    return Stored(path if is_plain else partial(_pixels, data_set, index), name)


def _item(data_set: Any, index: int) -> Any:
    with _READING:
        return data_set[index]


def _pixels(data_set: Any, index: int) -> object:
    image = image_in(_item(data_set, index))
    if hasattr(image, "detach") and (step := _normalization(getattr(data_set, "transform", None))):
        # It serves another network. Left in, it would shift the colours.
        mean, spread = (np.asarray(plain(values), np.float32).reshape(-1, 1, 1) for values in (step.mean, step.std))
        return as_array(image) * spread + mean
    return image


def _normalization(transform: Any) -> Any | None:
    if type(transform).__name__ in ("Compose", "Sequential"):
        steps = list(getattr(transform, "transforms", transform))
        return next(filter(None, map(_normalization, reversed(steps))), None)
    return transform if hasattr(transform, "mean") and hasattr(transform, "std") else None


def _label(data_set: Any, index: int, column: str | None) -> object:
    is_renumbered = getattr(data_set, "target_transform", None) is not None
    is_listed = _is_read_by(data_set, "DatasetFolder") and not is_renumbered
    item = data_set.samples[index] if is_listed else _item(data_set, index)
    if isinstance(item, Mapping):
        [label] = label_values(list(item), image_column(list(item)), column, lambda name: [plain(item[name])])
    elif column is not None:
        raise TaskError(f"labels is {column!r}, and the data set has no columns: pass a list of labels")
    elif isinstance(item, tuple | list) and len(item) > 1:
        label = plain(item[1])
    else:
        raise TaskError("the data set's items are not (image, label) pairs: give the labels with labels=")
    return label if is_renumbered or not isinstance(label, int) else _class_name(data_set, label)


def _class_name(data_set: Any, number: int) -> object:
    """`class_to_idx` made the numbers, and `classes` may be in another order. Folders that share a number keep it."""
    if numbers := getattr(data_set, "class_to_idx", None):
        names = [name for name, its_number in numbers.items() if its_number == number]
        if len(names) == 1 or len(numbers) == len(getattr(data_set, "classes", numbers)):
            return names[0] if len(names) == 1 else number
    classes = getattr(data_set, "classes", ())
    return classes[number] if 0 <= number < len(classes) else number
