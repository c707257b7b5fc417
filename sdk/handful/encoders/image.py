"""From image sources to feature rows: decoded in threads, a few at a time, and never twice."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from handful.bundle.manifest import Trunk
from handful.bundle.migration import named_outputs
from handful.bundle.trunk import embed_graph, graph_id
from handful.core.errors import TaskError
from handful.core.records import LEVEL_OUTPUT
from handful.core.settings import Settings
from handful.core.threads import Progress, map_in_threads
from handful.encoders.cache import FeatureCache
from handful.encoders.saved_rows import saved_row
from handful.encoders.trunk_runner import TrunkRunner
from handful.features.mapped import RowSpool
from handful.features.rows import EmbedderRecord, FeatureRow, HeldRow, TrunkOutputs, columns_of
from handful.images import decoder
from handful.inputs import Source
from handful.onnx.device import choose_device

# On a CPU an image runs alone: int8 scales are chosen for each run, so batch mates would change its features.
BATCH_SIZES = {"cpu": 1, "cuda": 32}


@dataclass(frozen=True)
class _Decoded:
    key: bytes
    pixels: np.ndarray
    level: np.ndarray


class ImageEncoder:
    """Runs `folder`'s embed graph. Without a trunk, an image's row is its uint8 pixels. Thread-safe."""

    def __init__(
        self,
        folder: Path,
        trunk: Trunk | None,
        size: int,
        settings: Settings,
        *,
        device: str = "auto",
        disk_cache: bool = False,
    ) -> None:
        self.size, self.long_frames = size, bool(trunk and trunk.long_frames)
        self.device = choose_device(device)
        self.record: EmbedderRecord | None = None
        """None without a trunk."""
        self._settings, self._has_trunk = settings, trunk is not None
        self._batch_size = BATCH_SIZES[self.device]
        if trunk is None:
            return

        cuda = self.device == "cuda"
        self.graph_file: Callable[..., Path] = partial(embed_graph, folder, trunk, cache=settings.cache, size=size)
        self._cache = FeatureCache(settings, on_disk=disk_cache)
        family = "+".join(source.repository.rpartition("/")[2] for source in trunk.sources) or "trunk"
        self.record = EmbedderRecord(
            name=f"{family}-{size}px-{trunk.precision}-{_fingerprint(folder, trunk, size, cuda=False)[:12]}",
            fingerprint=_fingerprint(folder, trunk, size, cuda=cuda),
            outputs=trunk.outputs or named_outputs(trunk, self.trunk.width),
        )

    @cached_property
    def trunk(self) -> TrunkRunner:
        """Downloaded and built at its first use."""
        return TrunkRunner(self.graph_file(cuda=self.device == "cuda"), self.device, self._settings.threads)

    @property
    def fingerprint(self) -> str | None:
        """Names all that decides the features of given pixels. None without a trunk."""
        return self.record.fingerprint if self.record else None

    def embed(
        self, sources: Sequence[Source], progress: Progress | None = None, outputs: TrunkOutputs = ()
    ) -> np.ndarray:
        """One row for each of one or more sources. It has those `outputs`, or all. Raises at the first bad image."""
        rows = np.empty(0)
        with closing(self.stream(sources, outputs)) as stream:
            for place, row in enumerate(stream):
                if isinstance(row, TaskError):
                    raise row
                if place == 0:
                    rows = np.empty((len(sources), *row.shape), row.dtype)
                rows[place] = row
                if progress:
                    progress(place + 1, len(sources))
        return rows

    def decode(self, source: Source) -> np.ndarray:
        """The pixels that the model reads."""
        return decoder.decode(source, self.size, self._settings, self.long_frames)

    def stream(self, sources: Sequence[Source], outputs: TrunkOutputs = ()) -> Generator[np.ndarray | TaskError]:
        """Each source's values, in order, or the error of a bad image. Close it to stop early."""
        with closing(self._saved_or_computed(sources, outputs)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, np.ndarray) and self.record and outputs not in ((), self.record.outputs):
                    outcome = HeldRow(outcome, self.record)
                yield outcome.select(outputs).values() if isinstance(outcome, FeatureRow) else outcome

    def rows(self, sources: Sequence[Source], outputs: TrunkOutputs = ()) -> Generator[FeatureRow | TaskError]:
        """As `stream`, for a caller that keeps them all. Saved rows are not read, and many new ones go to disk."""
        spool = RowSpool(self.record)
        with closing(self._saved_or_computed(sources, outputs)) as outcomes:
            for outcome in outcomes:
                yield spool.keep(outcome) if isinstance(outcome, np.ndarray) else outcome

    def _saved_or_computed(
        self, sources: Sequence[Source], outputs: TrunkOutputs
    ) -> Generator[FeatureRow | np.ndarray | TaskError]:
        wanted = self.record.narrowed(outputs) if self.record and outputs else self.record
        # Saved rows serve this call alone. In the shared cache, a forged file could mislead other callers.
        saved = [saved_row(source, wanted) for source in sources]
        new = [source for source, row in zip(sources, saved, strict=True) if row is None]
        if new and self._has_trunk:
            _ = self.trunk  # Here, and not in each of the threads.
        with closing(self._compute(new)) as computed:
            for row in saved:
                yield next(computed) if row is None else row

    def _compute(self, sources: Sequence[Source]) -> Generator[np.ndarray | TaskError]:
        work = partial(self._work_on, is_lone=len(sources) == 1)
        with closing(map_in_threads(work, sources, self._settings.threads)) as outcomes:
            while batch := list(islice(outcomes, self._batch_size)):
                rows = self._run_trunk([outcome for outcome in batch if isinstance(outcome, _Decoded)])
                for outcome in batch:
                    yield next(rows) if isinstance(outcome, _Decoded) else outcome

    def _work_on(self, source: Source, is_lone: bool) -> np.ndarray | _Decoded | TaskError:
        """All that one thread can do for one image, which on a CPU includes the trunk."""
        try:
            if self.fingerprint is None:
                return self.decode(source)
            # A cached image skips the decoder's checks, so it counts only under the limit that it passed.
            key = f"{self.fingerprint} {decoder.VERSION} {self._settings.max_pixels} ".encode() + self._digest(source)
            with self._cache.turn(key):
                if (row := self._cache.get(key)) is not None:
                    return np.frombuffer(row, np.float32)
                frame = decoder.frame(source, self.size, self._settings, self.long_frames)
                decoded = _Decoded(key, frame.pixels, frame.level)
                return next(self._run_trunk([decoded], is_lone)) if self._batch_size == 1 else decoded
        except TaskError as error:
            return error

    def _digest(self, source: Source) -> bytes:
        """Cached too, so that a second run over a folder of large photos does not even read them."""
        if (stamp := source.stamp()) is None:
            return source.digest()
        if (digest := self._cache.get(stamp)) is None:
            digest = source.digest()
            self._cache.put(stamp, digest)
        return digest

    def _run_trunk(self, images: Sequence[_Decoded], is_lone: bool = False) -> Iterator[np.ndarray]:
        for shape, alike in groupby(images, key=lambda image: image.pixels.shape):
            batch = list(alike)
            # A short batch is padded, since a GPU picks its kernels by shape and their rounding differs.
            pixels = np.zeros((self._batch_size, *shape), np.uint8)
            pixels[: len(batch)] = [image.pixels for image in batch]
            for image, row in zip(batch, self.trunk.run(pixels, is_lone=is_lone), strict=False):
                if self.record and (columns := columns_of((LEVEL_OUTPUT,), self.record.outputs)) is not None:
                    row[columns] = image.level
                self._cache.put(image.key, row.tobytes())
                yield row


def _fingerprint(folder: Path, trunk: Trunk, size: int, *, cuda: bool) -> str:
    """Stored classifiers and features hold it, so it must stay as it is."""
    return hashlib.sha256(f"{graph_id(folder, trunk, cuda=cuda)} {size} 1".encode()).hexdigest()[:32]
