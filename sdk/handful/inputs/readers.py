"""Every form that `support` and `target` may take."""

import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, SupportsBytes, TypeAlias

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.core.wording import counted, some
from handful.features.value import Features
from handful.images.formats import IMAGE_SUFFIXES, sniff
from handful.images.kinds import Kind
from handful.images.source import ImageLike
from handful.inputs.archives import is_named_zip, is_packed, open_zip
from handful.inputs.classifier_file import classifier_support, is_classifier
from handful.inputs.columns import is_slice
from handful.inputs.companions import find_companions
from handful.inputs.copies import warn_of_copies
from handful.inputs.folders import Keep, list_zip
from handful.inputs.items import ItemReader, as_items, is_one_item, read_file
from handful.inputs.labels import Label, LabelsLike
from handful.inputs.layouts import read_entries, read_listing, support_pairs
from handful.inputs.pairs import SUPPORT_FORMS, held_pairs, labelled_pairs
from handful.inputs.paths import as_path, existing, exists
from handful.inputs.saved_features import embedded_pairs, holds_features, list_features
from handful.inputs.source import SUPPORT, TARGET, Source
from handful.inputs.support import Pair, Support

logger = logging.getLogger(__name__)

TargetLike: TypeAlias = ImageLike | Features | Iterable[ImageLike | Features | Source]
SupportLike: TypeAlias = (
    TargetLike | Mapping[Any, TargetLike] | Iterable[tuple[TargetLike, Label]] | SupportsBytes | Support
)

# A command's rows and exit status are about its images: a video among them gets only a warning.
KEPT_BY_COMMANDS = Keep.LOST_IMAGES


def read_support(support: SupportLike, settings: Settings, labels: LabelsLike | None = None) -> Support:
    """List and check the examples, without decoding them. With `labels`, the support is whatever a target may be."""
    if labels is None:
        found = _examples(support, settings)
    elif isinstance(support, Support | Mapping):
        raise TaskError("the support has labels of its own: leave out labels=, or pass only the images")
    else:
        found = labelled_pairs(support, labels, ItemReader(SUPPORT, settings))
    if not isinstance(found, Support):
        warn_of_copies(found := Support.from_pairs(found, settings))
    return found


def read_zipped_support(file: Path | IO[bytes], name: str, settings: Settings) -> Support:
    """A ZIP of class folders, or a classifier file. A stream has to stay open while the support is in use."""
    found = _zipped_examples(file, name, settings)
    return found if isinstance(found, Support) else Support.from_pairs(found, settings)


def read_targets(target: TargetLike, settings: Settings, on_error: str = "raise") -> list[Source]:
    """List the targets, without decoding them. A bad image in a list or folder is found when it is decoded.

    Videos and broken links in a folder keep their rows if errors are skipped, and else are named in a warning.
    """
    return list_targets(target, settings, ~Keep.NOTHING if on_error == "skip" else Keep.NOTHING)


def list_targets(target: TargetLike, settings: Settings, keep: Keep) -> list[Source]:
    reader = ItemReader(TARGET, settings, keep)
    if isinstance(target, str | os.PathLike) and (
        listing := reader.listing(existing(target, "the target", ImageError))
    ):
        if not listing.images:
            but = f" but {listing.describe_left_out()}" if listing.left_out else ""
            raise TaskError(f"there are no targets: {listing.name} holds no images{but}")
        return listing.images
    if isinstance(target, Mapping) and not is_one_item(target) and not is_slice(target):
        raise TaskError("the target is a mapping: pass a folder, one image or a list, with the support first")
    if not (targets := reader.every(as_items(target))):
        raise TaskError("there are no targets: pass at least one image to label")
    return targets


def read_target_paths(paths: Sequence[str], settings: Settings) -> list[Source]:
    """A command's arguments. One that does not exist is a typing mistake, and what `pile/*` swept up is no target."""
    if len(paths) == 1:
        return list_targets(paths[0], settings, KEPT_BY_COMMANDS)
    kept = []
    left_out: dict[str, list[str]] = {}
    files = [Source(as_path(given).as_posix(), as_path(given)) for given in paths]
    companions = find_companions([file for file in files if Path(file.name).suffix.lower() in IMAGE_SUFFIXES])
    for given, file in zip(paths, files, strict=True):
        path = as_path(given) if os.path.lexists(as_path(given)) else existing(given, "the target", ImageError)
        if reason := companions.get(file) or _why_no_target(path):
            left_out.setdefault(reason, []).append(given)
        else:
            kept.append(path)
    for reason, names in left_out.items():
        logger.warning("left out %s: %s (%s in all)", some(names), reason, counted(len(names), "file"))
    return list_targets(kept, settings, KEPT_BY_COMMANDS)


def _why_no_target(path: Path) -> str | None:
    if path.is_dir() or is_named_zip(path) or holds_features(path):
        return None
    if isinstance(found := sniff(Source(path.name, path)), Kind):
        return f"handful cannot read {found.name}"
    return None if found else "not an image" if exists(path) else "a broken link"


def _examples(support: object, settings: Settings) -> Support | Iterable[Pair]:
    if isinstance(support, Support):
        return support
    if isinstance(support, str | os.PathLike):
        return _examples_at(existing(support, "the support"), settings)
    if isinstance(support, SupportsBytes):  # A classifier, or the bytes of its file.
        return _zipped_examples(io.BytesIO(bytes(support)), "the support", settings)
    if hasattr(support, "read"):
        return _zipped_examples(io.BytesIO(read_file(support, "the support")), "the support", settings)
    return held_pairs(support, ItemReader(SUPPORT, settings))


def _examples_at(path: Path, settings: Settings) -> Support | Iterable[Pair]:
    if holds_features(path):
        return embedded_pairs(list_features(path, SUPPORT), settings)
    if not path.is_dir():
        if is_packed(path):
            return _zipped_examples(path, str(path), settings)
        if sniff(Source(path.name, path)):
            raise TaskError(f"the support {path} is a single image: pass {SUPPORT_FORMS}")
    return support_pairs(read_entries(path, settings), settings)


def _zipped_examples(file: Path | IO[bytes], name: str, settings: Settings) -> Support | Iterable[Pair]:
    archive = open_zip(file, name, settings)
    if is_classifier(archive):
        return classifier_support(archive, name, settings)
    return support_pairs(read_listing(list_zip(archive, name, SUPPORT)), settings)
