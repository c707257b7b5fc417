"""What a request carries for each source: its image, or its features."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

from handful.client.form import Form, name_on_server
from handful.client.images import Shrinker
from handful.core.errors import TaskError
from handful.core.records import TrunkOutput
from handful.core.threads import map_in_threads
from handful.features.file import write_rows
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow, stack
from handful.inputs import Source, Support
from handful.inputs.classifier_file import Example, Index, write_classifier
from handful.predictions import OnError
from handful.wire.protocol import Catalog, support_names

PART_HEADER_BYTES = 512
ROWS_A_PART = 256


@dataclass(frozen=True)
class _Part:
    """One uploaded file: an image, or with an `embedder` the features of a run of sources."""

    field: str
    sources: list[Source]
    embedder: EmbedderRecord | None
    label: str
    """Empty for a target."""

    @property
    def name(self) -> str:
        return "features" if self.embedder else name_on_server(self.sources[0].name)


class Packer:
    """Fills one form: add the support and the targets, then `write`."""

    def __init__(self, form: Form, catalog: Catalog, model: str | None, shrinker: Shrinker) -> None:
        self.form, self.served, self._limits = form, catalog.served(model), catalog.limits
        self.spared: set[Source] = set()
        """Examples whose images stay here, since their features are the ones that the server would compute."""
        self.skipped: dict[Source, str] = {}
        """Why each target that could not be read here could not."""
        self._shrinker = shrinker
        self._parts: list[_Part] = []
        self._images = 0
        self._skips_targets = False
        self._own_names: dict[str, str] = {}
        form.add_text("model", self.served.name)
        form.add_text("model_id", self.served.model_id)

    def add_support(self, support: Support, *, spare_images: bool) -> None:
        self._count(support.sources)
        if spare_images:
            self.spared = {source for source in support.sources if self._can_spare_image(source)}
        if self.spared:
            self.form.add_text("embedder", self.served.embedder)
        parts = list(self._runs("support", support.sources, map(str, support.labels)))
        embedder = parts[0].embedder
        if embedder and all(part.embedder == embedder for part in parts):
            self._write_classifier(support, embedder)
            return
        self._parts += parts
        names = support_names([part.name for part in parts], [part.label for part in parts])
        for part, name in zip(parts, names, strict=True):
            self.form.add_text("labels", part.label)
            self._own_names |= _by_wire_name(part.sources) if part.embedder else {name: part.sources[0].name}

    def add_targets(self, targets: Sequence[Source], on_error: OnError) -> None:
        self._count(targets)
        self._skips_targets = on_error == "skip"
        self.form.add_text("on_error", on_error)
        self._parts += self._runs("target", targets, [""] * len(targets))

    def write(self) -> None:
        """Images share the room that is left, and are compressed only if they must be."""
        limits = self._limits
        features = sum(len(part.sources) * _row_bytes(part.embedder) for part in self._parts if part.embedder)
        limits.check_body(self.form.size + features)
        images = sum(not part.embedder for part in self._parts)
        spare = limits.body_bytes - self.form.size - features - PART_HEADER_BYTES * self._images
        room = max(spare, 0) // max(images, 1)

        def file_for(part: _Part) -> bytes:
            if part.embedder:
                return _features_file(part.sources, part.embedder)
            try:
                return self._shrinker.file_for(part.sources[0], self.served, room)
            except TaskError as error:
                if part.field == "support" or not self._skips_targets:
                    raise
                self.skipped[part.sources[0]] = str(error)
                return b""  # The server skips it in turn, which keeps its row.

        with closing(map_in_threads(file_for, self._parts, self._shrinker.settings.threads)) as files:
            for part, data in zip(self._parts, files, strict=True):
                self.form.add_file(part.field, part.name, data)
                limits.check_body(self.form.size)

    def own_names(self, names: Iterable[str]) -> list[str]:
        """From the server's names for examples to the caller's."""
        return [self._own_names.get(name, name) for name in names]

    def _count(self, sources: Sequence[Source]) -> None:
        self._images += len(sources)
        self._limits.check_images(self._images)

    def _can_spare_image(self, source: Source) -> bool:
        row = source.features
        if source.content is None or not (row and row.embedder and row.embedder.fingerprint == self.served.embedder):
            return False
        # Features stored without named outputs were never checked against their trunk, so their images go too.
        return bool(row.embedder.outputs) and row.fits(row.embedder.outputs)

    def _runs(self, field: str, sources: Sequence[Source], labels: Iterable[str]) -> Iterator[_Part]:
        def kind(pair: tuple[Source, str]) -> tuple[EmbedderRecord | None, str]:
            source, label = pair
            is_features = source.content is None or source in self.spared
            return source.features.embedder if is_features and source.features else None, label

        for (embedder, label), pairs in groupby(zip(sources, labels, strict=True), kind):
            run, step = [source for source, _ in pairs], ROWS_A_PART if embedder else 1
            for start in range(0, len(run), step):
                yield _Part(field, run[start : start + step], embedder, label)

    def _write_classifier(self, support: Support, embedder: EmbedderRecord) -> None:
        """A support of features alone goes as one classifier file, not as a file for each run of one label."""
        pairs = zip(support.sources, support.labels, strict=True)
        index = Index(
            model=self.served.name,
            model_id=self.served.model_id,
            embedder=embedder.fingerprint,
            embedder_record=embedder,
            doubtful_support=[],
            examples=[Example(name=name_on_server(source.name), label=label) for source, label in pairs],
        )
        self._own_names = _by_wire_name(support.sources)
        self.form.add_file("classifier", "the classifier", write_classifier(index, [], stack(_rows(support.sources))))


def _features_file(sources: Sequence[Source], embedder: EmbedderRecord) -> bytes:
    rows, file = _rows(sources), io.BytesIO()
    if not embedder.outputs:  # An old classifier file names none.
        embedder = embedder.model_copy(update={"outputs": (TrunkOutput(name="all", width=rows[0].values().size),)})
    write_rows(file, embedder, zip((name_on_server(source.name) for source in sources), rows, strict=True), {})
    return file.getvalue()


def _rows(sources: Sequence[Source]) -> list[FeatureRow]:
    return [source.features for source in sources if source.features]


def _row_bytes(embedder: EmbedderRecord) -> int:
    return embedder.width * FEATURE_TYPE.itemsize


def _by_wire_name(sources: Sequence[Source]) -> dict[str, str]:
    return {name_on_server(source.name): source.name for source in sources}
