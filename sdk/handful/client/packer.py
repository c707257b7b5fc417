"""What a request carries for each source: its image, or its features."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field
from itertools import groupby

from handful.client.form import Form, name_on_server
from handful.client.images import Shrinker
from handful.core.errors import TaskError
from handful.core.records import TrunkOutput
from handful.core.threads import map_in_threads
from handful.features.file import write_rows
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow, stack
from handful.inputs import Source, Support
from handful.inputs.class_names import class_key
from handful.inputs.classifier_file import Example, Index, file_digest, stored_image, write_classifier
from handful.inputs.text import TextSource
from handful.wire.protocol import TEXT_PREFIX, Catalog, Limits, support_names
from handful.wire.published import Reference

PART_HEADER_BYTES = 512
ROWS_A_PART = 256


@dataclass(frozen=True)
class Call:
    """One request, before it is packed."""

    route: str
    model: str | None
    options: Mapping[str, object]
    support: Support | None
    targets: Sequence[Source] = ()
    _: KW_ONLY
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    is_stored: bool = False
    """The server keeps the support, so it gets every image, and labels of their own type."""
    published: Reference | None = None
    """The classifier whose model it is packed for."""


@dataclass(frozen=True)
class _Part:
    """One value: an image, words, or with an `embedder` the features of a run of sources."""

    field: str
    sources: list[Source]
    embedder: EmbedderRecord | None
    label: str
    """Empty for a target."""

    @property
    def name(self) -> str:
        if self.words:
            return class_key(self.words)
        return "features" if self.embedder else name_on_server(self.sources[0].name)

    @property
    def words(self) -> str | None:
        return first.text.words if isinstance(first := self.sources[0], TextSource) else None


class Packer:
    """Fills one form, and remembers what it takes to read the reply."""

    def __init__(self, call: Call, form: Form, catalog: Catalog, shrinker: Shrinker, spare_images: bool) -> None:
        self.call, self.form, self.shrinker, self.served = call, form, shrinker, catalog.served(call.model)
        self.spared: set[Source] = set()
        """Examples whose images stay here, since their features are the ones that the server would compute."""
        self.skipped: dict[Source, str] = {}
        """Why each target that could not be read here could not."""
        self._own_names: dict[str, str] = {}
        count = len(call.targets) + (len(call.support.sources) + len(call.support.pile) if call.support else 0)
        catalog.limits.check_images(count)
        self._has_shrunk = False
        if not call.published:
            form.add_text("model", self.served.name)
        for option, value in call.options.items():
            for each in value if isinstance(value, list) else [value]:
                form.add_text(option, each)
        parts = self._add_support(call.support, spare_images) if call.support else []
        for role, sources in {"pile": call.support.pile if call.support else (), "target": call.targets}.items():
            parts += self._runs(role, sources, [""] * len(sources))
        self._write(parts, count, catalog.limits)
        # Files that go as they are suit whichever version of a published classifier answers.
        if self._has_shrunk or call.support or not call.published:
            form.add_text("model_id", self.served.model_id)

    def own_names(self, names: Iterable[str]) -> list[str]:
        """From the server's names for examples to the caller's."""
        return [self._own_names.get(name, name) for name in names]

    def _add_support(self, support: Support, spare_images: bool) -> list[_Part]:
        """Returns the files that are still to be written."""
        # The encoder of features that come without their images reads the whole task.
        texts = [each for each in support.sources if isinstance(each, TextSource)]
        images = (each for each in (*support.sources, *self.call.targets) if not isinstance(each, TextSource))
        bare = [each.features for each in images if each.content is None]
        if spare_images and all(
            row and row.embedder and row.embedder.fingerprint == self.served.embedder for row in bare
        ):
            self.spared = {source for source in support.sources if self._can_spare_image(source)}
        is_stored = self.call.is_stored
        if self.spared:
            self.form.add_text("embedder", self.served.embedder)
        as_json = is_stored and not all(isinstance(label, str) for label in support.classes)
        embedder, *others = {self._embedder_of(source) for source in support.sources}
        text_encoder, *other_text_encoders = {each.encoder for each in texts} or {None}
        if embedder and not (others or other_text_encoders):
            self._write_classifier(support, embedder, text_encoder)
            return []
        if is_stored:
            self.spared = set()  # Only a classifier file carries an example's image beside its features.
        parts = list(self._runs("support", support.sources, map(json.dumps if as_json else str, support.labels)))
        if as_json:
            self.form.add_text("json_labels", True)
        names = support_names([part.name for part in parts], [part.label for part in parts])
        for part, name in zip(parts, names, strict=True):
            self.form.add_text("labels", part.label)
            self._own_names |= _by_wire_name(part.sources) if part.embedder else {name: part.sources[0].name}
        return parts

    def _write(self, parts: list[_Part], count: int, limits: Limits) -> None:
        """Images share the room that is left, and are compressed only if they must be."""
        values = sum(len(part.sources) * part.embedder.width for part in parts if part.embedder)
        size = self.form.size + values * FEATURE_TYPE.itemsize
        limits.check_body(size)
        images = sum(not part.embedder for part in parts)
        spare = limits.body_bytes - size - PART_HEADER_BYTES * count
        room = max(spare, 0) // max(images, 1)

        def file_for(part: _Part) -> bytes:
            if part.words:
                return f"{TEXT_PREFIX}{part.words}".encode()
            if part.embedder:
                return _features_file(part.sources, part.embedder)
            try:
                data, is_shrunk = self.shrinker.file_for(part.sources[0], self.served, room)
            except TaskError as error:
                if part.field != "target" or self.call.options.get("on_error") != "skip":
                    raise
                self.skipped[part.sources[0]] = str(error)
                return b""  # The server skips it in turn, which keeps its row.
            if is_shrunk:
                self._has_shrunk = True
            return data

        with closing(map_in_threads(file_for, parts, self.shrinker.settings.threads)) as files:
            for part, data in zip(parts, files, strict=True):
                if part.words:
                    self.form.add_text(part.field, data.decode())
                else:
                    self.form.add_file(part.field, part.name, data)
                limits.check_body(self.form.size)

    def _can_spare_image(self, source: Source) -> bool:
        row = source.features
        if source.content is None or not (row and row.embedder and row.embedder.fingerprint == self.served.embedder):
            return False
        # Features stored without named outputs were never checked against their trunk, so their images go too.
        return bool(row.embedder.outputs) and row.fits(row.embedder.outputs)

    def _embedder_of(self, source: Source) -> EmbedderRecord | None:
        """If its features can go in its place."""
        is_features = source.content is None or source in self.spared
        return source.features.embedder if is_features and source.features else None

    def _runs(self, field: str, sources: Sequence[Source], labels: Iterable[str]) -> Iterator[_Part]:
        def kind(pair: tuple[Source, str]) -> tuple[EmbedderRecord | None, str]:
            source, label = pair
            return None if isinstance(source, TextSource) else self._embedder_of(source), label

        for (embedder, label), pairs in groupby(zip(sources, labels, strict=True), kind):
            run, step = [source for source, _ in pairs], ROWS_A_PART if embedder else 1
            for start in range(0, len(run), step):
                yield _Part(field, run[start : start + step], embedder, label)

    def _write_classifier(self, support: Support, embedder: EmbedderRecord, text_encoder: str | None) -> None:
        """A support of features alone goes as one classifier file, not as a file for each run of one label."""
        pairs = zip(support.sources, support.labels, strict=True)
        digest = file_digest if self.call.is_stored else lambda _: None
        index = Index(
            model=self.served.name,
            model_id=self.served.model_id,
            embedder=embedder.fingerprint,
            embedder_record=embedder,
            doubtful_support=[],
            examples=[
                Example(name=name_on_server(source.name), label=label, text=source.text.words)
                if isinstance(source, TextSource)
                else Example(name=name_on_server(source.name), label=label, digest=digest(source))
                for source, label in pairs
            ],
            text_encoder=text_encoder,
        )
        self._own_names = _by_wire_name(support.sources)
        images = map(self.image_to_store, support.sources if self.call.is_stored else ())
        features = stack(_rows(support.sources))
        self.form.add_file("classifier", "the classifier", write_classifier(index, images, features))

    def image_to_store(self, source: Source) -> bytes | None:
        served, settings = self.served, self.shrinker.settings
        return stored_image(source, served.preprocessing.size, served.embedder, settings, served.long_frames)


def _features_file(sources: Sequence[Source], embedder: EmbedderRecord) -> bytes:
    rows, file = _rows(sources), io.BytesIO()
    if not embedder.outputs:  # An old classifier file names none.
        embedder = embedder.model_copy(update={"outputs": (TrunkOutput(name="all", width=rows[0].values().size),)})
    write_rows(file, embedder, zip((name_on_server(source.name) for source in sources), rows, strict=True), {})
    return file.getvalue()


def _rows(sources: Sequence[Source]) -> list[FeatureRow]:
    return [source.features for source in sources if source.features]


def _by_wire_name(sources: Sequence[Source]) -> dict[str, str]:
    return {name_on_server(source.name): source.name for source in sources}
