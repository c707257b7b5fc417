"""The classifier file: a ZIP of the labels and the shrunk support images, with their features as a cache."""

import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel, Field, StrictBool, StrictInt, StrictStr

from handful.core.errors import ImageError, TaskError
from handful.core.settings import Settings
from handful.features.mapped import damaged
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow, TrunkOutputs, are_plausible, width_of
from handful.images.decoder import frame
from handful.inputs.source import SUPPORT, TARGET, Source
from handful.inputs.support import MOST_IN_PILE, Pair, Support
from handful.inputs.text import Text, TextSource

FORMAT_VERSION = 3
"""Version 2 adds the pile, and 3 words. A file is written in the lowest version that holds it."""
INDEX_FILE = "classifier.json"
FEATURES_FILE = "features.f32"
SIGNATURE = re.compile(rb"PK.{28}" + re.escape(INDEX_FILE.encode()), re.DOTALL)
"""A ZIP whose first member is the index."""
MAX_INDEX_BYTES = 16 << 20  # No real file comes near it.
MOST_BYTES_A_PIXEL = 8  # A PNG of ours takes about 3 at worst.


class Example(BaseModel):
    name: StrictStr
    label: StrictStr | StrictInt | StrictBool
    digest: str | None = None
    """Of the file that the example was, which tells its picture from another of the same name."""
    text: StrictStr | None = None
    """The words of an example that is no image."""


class Index(BaseModel):
    format_version: int = 1
    model: str
    model_id: str
    embedder: str | None
    """The fingerprint of the trunk, precision and preprocessing that made the features. None without features."""
    embedder_record: EmbedderRecord | None = None
    """The same embedder, with its name and outputs. The oldest files have none."""
    doubtful_support: list[str]
    examples: list[Example]
    """Example `n` is the file `images/n.png`, and row `n` of the features."""
    pile: int = Field(default=0, ge=0, le=MOST_IN_PILE)
    """How many more rows the features have, for unlabelled images."""
    text_encoder: str | None = None
    """The fingerprint of the one that made the rows of the texts."""

    @property
    def lowest_version(self) -> int:
        return 3 if any(example.text is not None for example in self.examples) else 2 if self.pile else 1


@dataclass(frozen=True, eq=False, slots=True)
class _SavedSource(Source):
    original: str | None = None
    """The digest of the file from which its small image was made."""


def file_digest(source: Source) -> str | None:
    """None if the example is features alone, or its file cannot be read any more."""
    if isinstance(source, _SavedSource):
        return source.original
    with suppress(ImageError):
        return source.digest().hex()
    return None


def examples_of(support: Support) -> list[Example]:
    return [
        Example(name=source.name, label=label, text=source.text.words)
        if isinstance(source, TextSource)
        else Example(name=source.name, label=label, digest=file_digest(source))
        for source, label in zip(support.sources, support.labels, strict=True)
    ]


class _SavedFeatures:
    """A file's features, read when a row is first needed."""

    def __init__(self, archive: ZipFile, name: str, index: Index) -> None:
        self.name = name
        self.embedder = index.embedder_record or EmbedderRecord(
            name=index.embedder or "", fingerprint=index.embedder or "", outputs=()
        )
        self._archive, self._count = archive, len(index.examples) + index.pile

    @cached_property
    def matrix(self) -> np.ndarray:
        """Without columns if they are damaged."""
        # A compressed member could unpack to any size.
        with suppress(Exception):  # Whichever of zipfile and NumPy meets the damage first.
            if self._archive.getinfo(FEATURES_FILE).compress_type == ZIP_STORED:
                matrix = np.frombuffer(self._archive.read(FEATURES_FILE), FEATURE_TYPE).reshape(self._count, -1)
                if are_plausible(matrix):
                    return matrix
        return np.empty((self._count, 0), FEATURE_TYPE)


class _SavedRow(FeatureRow):
    __slots__ = ("_features", "_number")

    def __init__(self, features: _SavedFeatures, number: int) -> None:
        self._features, self._number = features, number

    @property
    def embedder(self) -> EmbedderRecord:
        return self._features.embedder

    def values(self) -> np.ndarray:
        if not (matrix := self._features.matrix).size:
            raise damaged(self._features.name)
        return matrix[self._number]

    def fits(self, outputs: TrunkOutputs) -> bool:
        width = self._features.matrix.shape[1]
        return width == width_of(outputs) or (width == self.embedder.width and self.embedder.has(outputs))


def write_classifier(index: Index, images: Iterable[bytes | None], features: np.ndarray | None) -> bytes:
    stream_classifier(file := io.BytesIO(), index, images, features)
    return file.getvalue()


def stream_classifier(
    file: IO[bytes], index: Index, images: Iterable[bytes | None], features: np.ndarray | None
) -> None:
    """An example whose image is None, or past the end of `images`, is stored as its features alone."""
    index = index.model_copy(update={"format_version": max(index.format_version, index.lowest_version)})
    with ZipFile(file, "w") as archive:
        # Stored and undated: quick to open, and the same support gives the same bytes.
        archive.writestr(ZipInfo(INDEX_FILE), index.model_dump_json(indent=1))
        if features is not None:
            values = features.astype(FEATURE_TYPE, copy=False).reshape(-1)
            archive.writestr(ZipInfo(FEATURES_FILE), values.view(np.uint8).data)
        for number, image in enumerate(images):
            if image is not None:
                archive.writestr(ZipInfo(_image_file(number)), image)


def without_images(data: bytes) -> bytes:
    with ZipFile(io.BytesIO(data)) as archive:
        index = read_index(archive, "the classifier")
        if FEATURES_FILE not in archive.namelist():
            raise TaskError(
                f"the model {index.model} has no trunk, and so no features: save the classifier with its images"
            )
        return write_classifier(index, [], np.frombuffer(archive.read(FEATURES_FILE), FEATURE_TYPE))


def stored_image(
    source: Source, size: int, fingerprint: str | None, settings: Settings, long_frames: bool
) -> bytes | None:
    """What the classifier file of a model with that size and embedder holds for an example."""
    if source.content is None:
        return None
    made_by = source.features and source.features.embedder
    if made_by and made_by.fingerprint == fingerprint:  # It is from a classifier file of this size.
        with source.blamed(), source.open() as file:
            image = file.read(MOST_BYTES_A_PIXEL * size * size)
            if not file.read(1):
                return image
    return frame(source, size, settings, long_frames).as_png()


def restored(
    data: bytes,
    examples: list[Example],
    own_names: Callable[[list[str]], list[str]],
    unsent_images: Mapping[int, bytes | None],
) -> bytes:
    """A server's file with what the wire does not carry: names and labels as given, and images that were not sent."""
    with ZipFile(io.BytesIO(data)) as archive:
        index = read_index(archive, "the server's classifier")
        if len(index.examples) != len(examples):
            raise ValueError("the classifier is of another support")
        members = {name: archive.read(name) for name in archive.namelist()}
    index.examples, index.doubtful_support = examples, own_names(index.doubtful_support)
    images = [members.get(_image_file(number), unsent_images.get(number)) for number in range(len(examples))]
    features = members.get(FEATURES_FILE)
    return write_classifier(index, images, None if features is None else np.frombuffer(features, FEATURE_TYPE))


def is_classifier(archive: ZipFile) -> bool:
    return INDEX_FILE in archive.namelist()


def classifier_support(archive: ZipFile, name: str, settings: Settings) -> Support:
    """Read the labels. Images and features are read on demand, so the archive's file has to stay open."""
    index = read_index(archive, name)
    members, saved = set(archive.namelist()), _SavedFeatures(archive, name, index)
    pairs: list[Pair] = []
    for number, example in enumerate(index.examples):
        image = partial(archive.open, _image_file(number)) if _image_file(number) in members else None
        row = _SavedRow(saved, number) if index.embedder else None
        if example.text is None:
            pairs.append((_SavedSource(example.name, image, SUPPORT, row, example.digest), example.label))
        else:
            pairs.append((TextSource.of(Text(example.text), example.name, row, index.text_encoder), example.label))
    pile = [Source(f"pile/{n}", None, TARGET, _SavedRow(saved, len(pairs) + n)) for n in range(index.pile)]
    return Support.from_pairs(pairs, settings, as_stored=True).with_pile(pile)


def read_index(archive: ZipFile, name: str) -> Index:
    if not is_classifier(archive):
        raise TaskError(f"{name} is not a classifier file: make one with adapt")
    try:
        with archive.open(INDEX_FILE) as file:
            fields = json.loads(file.read(MAX_INDEX_BYTES))
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            return Index.model_validate(fields)
    except Exception as error:  # Whichever of zipfile, zlib, json and pydantic meets the damage first.
        raise TaskError(f"{name} is a damaged classifier file: copy it again, or adapt again") from error
    raise TaskError(
        f"{name} is a classifier of format version {version}, and this handful reads up to {FORMAT_VERSION}:"
        " upgrade handful"
    )


def _image_file(number: int) -> str:
    return f"images/{number}.png"
