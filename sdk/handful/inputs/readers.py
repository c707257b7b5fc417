"""Every form that `support` and `target` may take."""

import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, SupportsBytes, TypeAlias

from handful.errors import ImageError, TaskError
from handful.inputs.archives import is_zip, open_zip
from handful.inputs.class_folders import folder_pairs
from handful.inputs.classifier_file import classifier_support, is_classifier
from handful.inputs.folders import list_folder, list_zip
from handful.inputs.formats import is_image
from handful.inputs.items import ItemReader, NamedImages, as_items, is_named, is_named_zip, read_file
from handful.inputs.label_table import table_pairs
from handful.inputs.labels import Label, LabelsLike
from handful.inputs.pairs import grouped_pairs, labelled_pairs
from handful.inputs.paths import as_path, exists, hint_for_missing
from handful.inputs.source import SUPPORT, TARGET, ImageLike, Source
from handful.inputs.support import Pair, Support
from handful.settings import Settings

logger = logging.getLogger(__name__)

TargetLike: TypeAlias = ImageLike | NamedImages | Iterable[ImageLike | NamedImages | Source]
SupportLike: TypeAlias = (
    TargetLike | Mapping[Any, TargetLike] | Iterable[tuple[TargetLike, Label]] | SupportsBytes | Support
)

SUPPORT_FORMS = "a folder of class folders, {label: [images]}, [(image, label)], a CSV of image,label or a classifier"


def read_support(
    support: SupportLike, settings: Settings, labels: LabelsLike | None = None, *, least_classes: int = 2
) -> Support:
    """List and check the examples, without decoding them. With `labels`, the support is whatever a target may be."""
    if labels is None:
        found = _examples(support, settings)
    elif isinstance(support, Support | Mapping):
        raise TaskError("the support has labels of its own: leave out labels=, or pass only the images")
    else:
        found = labelled_pairs(support, labels, ItemReader(SUPPORT, settings))
    return found if isinstance(found, Support) else Support.from_pairs(found, settings, least_classes=least_classes)


def read_zipped_support(file: Path | IO[bytes], name: str, settings: Settings) -> Support:
    """A ZIP of class folders, or a classifier file. A stream has to stay open while the support is in use."""
    found = _zipped_examples(file, name, settings)
    return found if isinstance(found, Support) else Support.from_pairs(found, settings)


def read_targets(target: TargetLike, settings: Settings) -> list[Source]:
    """List the targets, without decoding them. A bad image in a list or folder is found when it is decoded."""
    reader = ItemReader(TARGET, settings)
    if isinstance(target, str | os.PathLike) and (listing := reader.listing(_existing_target(target))):
        if not listing.images:
            raise TaskError(f"there are no targets: {listing.name} holds no images")
        return listing.images
    if isinstance(target, Mapping):
        raise TaskError("the target is a mapping: pass a folder, one image or a list, with the support first")
    items = as_items(target)
    if not (targets := [source for sources in reader.each(items, range(len(items))) for source in sources]):
        raise TaskError("there are no targets: pass at least one image to label")
    return targets


def read_target_paths(paths: Sequence[str], settings: Settings) -> list[Source]:
    """A command's arguments. One that does not exist is a typing mistake, and what `pile/*` swept up is no target."""
    if len(paths) == 1:
        return read_targets(paths[0], settings)
    kept = []
    for path in map(_existing_target, paths):
        if path.is_dir() or is_named_zip(path) or is_image(Source(path.name, path)):
            kept.append(path)
        else:
            logger.warning("left out %s: not an image", path)
    return read_targets(kept, settings)


def _examples(support: object, settings: Settings) -> Support | Iterable[Pair]:
    reader = ItemReader(SUPPORT, settings)
    if isinstance(support, Support):
        return support
    if is_named(support):
        raise _no_labels()
    if isinstance(support, str | os.PathLike):
        return _examples_at(as_path(support), settings)
    if isinstance(support, Mapping):
        return grouped_pairs(((images, label) for label, images in support.items()), reader)
    if isinstance(support, SupportsBytes):  # A classifier, or the bytes of its file.
        return _zipped_examples(io.BytesIO(bytes(support)), "the support", settings)
    if hasattr(support, "read"):
        return _zipped_examples(io.BytesIO(read_file(support, "the support")), "the support", settings)
    pairs = list(support) if isinstance(support, Iterable) else [support]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise _no_labels()
    return grouped_pairs(pairs, reader)


def _examples_at(path: Path, settings: Settings) -> Support | Iterable[Pair]:
    if not exists(path):
        raise TaskError(f"the support {path} does not exist: {hint_for_missing(path)}")
    if path.is_dir():
        return folder_pairs(list_folder(path, SUPPORT))
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise TaskError(f"the support {path} is a spreadsheet: save it as 'CSV UTF-8', with the columns image,label")
    if is_zip(path) or path.suffix.lower() in (".zip", ".handful"):
        return _zipped_examples(path, str(path), settings)
    if is_image(Source(path.name, path)):
        raise TaskError(f"the support {path} is a single image: pass {SUPPORT_FORMS}")
    return table_pairs(path)


def _zipped_examples(file: Path | IO[bytes], name: str, settings: Settings) -> Support | Iterable[Pair]:
    archive = open_zip(file, name, settings)
    if is_classifier(archive):
        return classifier_support(archive, name, settings)
    return folder_pairs(list_zip(archive, name, SUPPORT))


def _no_labels() -> TaskError:
    return TaskError(
        f"the support has no labels that handful can find: give them with labels=, or pass {SUPPORT_FORMS}"
    )


def _existing_target(given: str | os.PathLike[str]) -> Path:
    if not exists(path := as_path(given)):
        raise ImageError(f"the target {given} does not exist: {hint_for_missing(given)}")
    return path
