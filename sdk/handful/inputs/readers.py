"""Every form that `support` and `target` may take."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, SupportsBytes, TypeAlias

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.features.value import Features
from handful.images.formats import sniff
from handful.images.source import ImageLike
from handful.inputs.archives import is_named_zip, is_packed, open_zip
from handful.inputs.classifier_file import classifier_support, is_classifier
from handful.inputs.columns import is_slice
from handful.inputs.copies import warn_of_copies
from handful.inputs.folders import Keep, Listing, list_zip
from handful.inputs.items import ItemReader, as_items, is_one_item, read_file
from handful.inputs.labels import Label, LabelsLike
from handful.inputs.layouts import read_entries, read_listing, support_pairs
from handful.inputs.pairs import SUPPORT_FORMS, held_pairs, labelled_pairs
from handful.inputs.paths import as_path, existing, exists, hint_for_missing
from handful.inputs.saved_features import embedded_pairs, holds_features, list_features
from handful.inputs.source import QUERY, SUPPORT, TARGET, Source
from handful.inputs.support import Pair, Support
from handful.inputs.text import Text, TextSource

TargetLike: TypeAlias = ImageLike | Features | Iterable[ImageLike | Features | Source]
ExamplesLike: TypeAlias = TargetLike | Text | Iterable[ImageLike | Features | Text]
SupportLike: TypeAlias = (
    ExamplesLike | Mapping[Any, ExamplesLike] | Iterable[tuple[ExamplesLike, Label]] | SupportsBytes | Support
)

# A command's rows and exit status are about its images: a video among them gets only a warning.
KEPT_BY_COMMANDS = Keep.LOST_IMAGES


def read_support(
    support: SupportLike, settings: Settings, labels: LabelsLike | None = None, pile: TargetLike | None = None
) -> Support:
    """List and check the examples, without decoding them. With `labels`, the support is whatever a target may be."""
    if labels is None:
        found = _examples(support, settings)
    elif isinstance(support, Support | Mapping):
        raise TaskError("the support has labels of its own: leave out labels=, or pass only the images")
    else:
        found = labelled_pairs(support, labels, ItemReader(SUPPORT, settings))
    if not isinstance(found, Support):
        warn_of_copies(found := Support.from_pairs(found, settings))
    return found if pile is None else found.with_pile(read_targets(pile, settings))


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


def read_query(query: object, settings: Settings) -> list[Source]:
    """What a search looks for: one or more texts, or one or more images."""
    if isinstance(query, str) and not exists(as_path(query)):
        raise ImageError(f"the query {query[:200]} does not exist: a string is a path, so pass words as handful.Text")
    sources = ItemReader(QUERY, settings).every(as_items(query))
    if len({isinstance(source, TextSource) for source in sources}) != 1:
        raise TaskError("the query must be words or images, and not both or neither: pass a handful.Text, or images")
    return sources


def read_target_paths(paths: Sequence[str], settings: Settings) -> list[Source]:
    """A command's arguments. One that does not exist is a typing mistake, and what `pile/*` swept up is no target."""
    if len(paths) == 1:
        return list_targets(paths[0], settings, KEPT_BY_COMMANDS)
    found, files = list(map(as_path, paths)), Listing("the targets")
    for given, path in zip(paths, found, strict=True):
        if not os.path.lexists(path):
            raise ImageError(f"the target {given} does not exist: {hint_for_missing(given)}")
        if not (path.is_dir() or is_named_zip(path) or holds_features(path)):
            files.add_file(Source(path.as_posix(), path), KEPT_BY_COMMANDS)
    for other in files.other_files:
        files.left_out[other.name] = "not an image" if exists(Path(other.name)) else "a broken link"
    files.finish()
    return list_targets([path for path in found if path.as_posix() not in files.left_out], settings, KEPT_BY_COMMANDS)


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
