"""From a form's uploads to the SDK's support and targets. Nothing is decoded or unpacked yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from handful.core.errors import LimitError, TaskError
from handful.features.file import HEADER_BYTES, open_rows, starts_features
from handful.inputs import Source, Support, read_targets
from handful.inputs.archives import SIGNATURES, open_zip
from handful.inputs.classifier_file import classifier_support, is_classifier, read_index
from handful.inputs.folders import Listing, list_zip
from handful.inputs.readers import read_zipped_support
from handful.inputs.saved_features import embedded_pairs
from handful.inputs.source import SUPPORT, TARGET
from handful.inputs.support import Pair
from handful.inputs.text import Text, TextSource, named_classes
from handful.wire.protocol import TEXT_PREFIX, support_names
from handful.wire.spool import Upload
from handful_serving.settings import ServerSettings

# Names and the like in features files, which take many times their size once they are parsed.
INDEX_BYTES = 32 << 20


@dataclass(frozen=True)
class Task:
    support: Support | None
    targets: list[Source]

    @property
    def sources(self) -> list[Source]:
        return [*self.support.sources, *self.support.pile, *self.targets] if self.support else self.targets


class TaskReader:
    """Reads one request, so that the limits hold for all its files together."""

    def __init__(self, settings: ServerSettings, *, labels_as_sent: bool) -> None:
        self._settings, self._labels_as_sent = settings, labels_as_sent
        self._images = self._zip_files = self._zip_growth = self._index_bytes = 0

    def support(self, files: Sequence[Upload | str], labels: Sequence[object], classifier: Upload | None) -> Support:
        if classifier and (files or labels):
            raise TaskError("the request has both a classifier and a support: send one or the other")
        lone = files[0] if len(files) == 1 and not labels and isinstance(files[0], Upload) else None
        if classifier:
            archive = open_zip(classifier.open(), classifier.name, self._settings)
            support = classifier_support(archive, classifier.name, self._settings)
        elif lone and _is_zip(lone):
            support = read_zipped_support(lone.open(), lone.name, self._settings)
        elif lone and _is_features(lone):
            listing = Listing(lone.name, self._features(lone, SUPPORT))
            return Support.from_pairs(embedded_pairs(listing, self._settings), self._settings)
        else:
            return self._labelled(files, labels)
        self._count_images(len(support.sources))
        return support

    def saved_model(self, files: Sequence[Upload | str], classifier: Upload | None) -> str | None:
        """The model that made the support, if that is a classifier file."""
        if isinstance(file := classifier or (files[0] if len(files) == 1 else None), Upload) and _is_zip(file):
            archive = open_zip(file.open(), file.name, self._settings)
            return read_index(archive, file.name).model if is_classifier(archive) else None
        return None

    def with_pile(self, support: Support, files: Sequence[Upload]) -> Support:
        return support.with_pile(self.targets(files)) if files else support

    def targets(self, files: Sequence[Upload]) -> list[Source]:
        sources = [
            source
            for number, file in enumerate(files)
            for source in self._sources(file, file.name or str(number), TARGET, prefixed=len(files) > 1)
        ]
        return read_targets(sources, self._settings)

    def _labelled(self, given: Sequence[Upload | str], labels: Sequence[object]) -> Support:
        """Words alone need no labels: each then names its class."""
        texts = [each.removeprefix(TEXT_PREFIX) for each in given if isinstance(each, str)]
        self._count_images(len(texts))
        if not labels and len(texts) == len(given):
            labels = list(named_classes(texts))
        files = [each if isinstance(each, Upload) else TextSource.of(Text(each[len(TEXT_PREFIX) :])) for each in given]
        if len(files) != len(labels):
            raise TaskError(
                f"the request has {len(files)} support files and {len(labels)} labels: send one labels field for each"
                " file, in the same order, or one ZIP of class folders and no labels"
            )
        pairs: list[Pair] = []
        for file, name, label in zip(files, support_names([file.name for file in files], labels), labels, strict=True):
            if isinstance(file, TextSource):
                sources: list[Source] = [replace(file, name=name)]
            elif not (sources := self._sources(file, name, SUPPORT, prefixed=True)):
                raise TaskError(f"{name}, of the class {label!r}, holds no images: add some, or leave it out")
            pairs += [(source, label) for source in sources]
        return Support.from_pairs(pairs, self._settings, as_stored=self._labels_as_sent)

    def _sources(self, file: Upload, name: str, role: str, *, prefixed: bool) -> list[Source]:
        if _is_features(file):
            return self._features(file, role)
        sources = self._zipped(file, role, f"{name}/" * prefixed) if _is_zip(file) else [Source(name, file.open, role)]
        self._count_images(len(sources))
        return sources

    def _features(self, file: Upload, role: str) -> list[Source]:
        """They keep the names that they were saved with."""
        index, rows = open_rows(file.open(), file.name, streamed=True, admit=self._admit_features)
        return [Source(name, None, role, row) for name, row in zip(index.names, rows, strict=True)]

    def _admit_features(self, count: int, index_bytes: int) -> None:
        self._count_images(count)
        self._index_bytes += index_bytes
        if self._index_bytes > INDEX_BYTES:
            raise LimitError(
                f"the names in the features files are past the limit of {INDEX_BYTES >> 20} MiB: send fewer at a time"
            )

    def _zipped(self, file: Upload, role: str, prefix: str) -> list[Source]:
        archive = open_zip(file.open(), file.name, self._settings)
        self._zip_files += len(archive.infolist())
        self._zip_growth += sum(member.file_size for member in archive.infolist()) - file.size
        self._settings.enforce("max_zip_files", self._zip_files, f"the ZIPs hold {self._zip_files:,} files")
        growth = self._zip_growth >> 20
        self._settings.enforce("max_zip_growth_mib", growth, f"the ZIPs grow by {growth:,} MiB when unpacked")
        return [replace(image, name=prefix + image.name) for image in list_zip(archive, file.name, role).images]

    def _count_images(self, count: int) -> None:
        self._images += count
        self._settings.limits.check_images(self._images)


def _is_zip(file: Upload) -> bool:
    return file.open().read(len(SIGNATURES[0])) in SIGNATURES


def _is_features(file: Upload) -> bool:
    return starts_features(file.open().read(HEADER_BYTES))
