"""Giving every image its features, while the caller waits or in the background."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np

from handful.core.errors import HandfulError, ImageError, TaskError
from handful.pipeline.pipeline import Pipeline
from handful.project.catalog import Image, ImageCatalog, Images
from handful.project.store import FeatureStore

CHUNK = 32
"""Images to a transaction, which is all that a kill can cost."""


class Embedding:
    def __init__(
        self, model: Pipeline, catalog: ImageCatalog, store: FeatureStore, first: Callable[[], Sequence[int]]
    ) -> None:
        """`first` gives the ids of the images that should not wait for their turn."""
        self.errors: dict[Image, str] = {}
        """Why a file cannot be read. It is tried again once it has changed, and when the project is opened."""
        self.failure: str | None = None
        """What stopped the last run."""
        self._model, self._catalog, self._store, self._first = model, catalog, store, first
        self._running = threading.Lock()
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._finished_version = -1

    @property
    def is_running(self) -> bool:
        return self._running.locked() or bool(self._thread and self._thread.is_alive())

    def has_finished(self, images: Images) -> bool:
        return self._finished_version == images.version

    def count(self, images: Images) -> int:
        """How many of the images that are there have features."""
        self._store.catch_up()
        return sum(image.digest in self._store for image in images.present.values())

    def run(self) -> None:
        """Return when every image has features or an error."""
        with self._running:
            try:
                self.failure = None
                while not self.has_finished(images := self._catalog.images):
                    if pending := self._pending(list(images.present.values())):
                        self._work_through(pending)
                    else:
                        self._finished_version = images.version
            except Exception as error:
                self.failure = str(error) or type(error).__name__
                raise

    def start(self) -> None:
        """Run in a thread, unless there is nothing new or the last run failed."""
        with self._starting:
            is_done = self.has_finished(self._catalog.images)
            if not (is_done or self.failure or self.is_running or self._stopping.is_set()):
                self._thread = threading.Thread(target=self._run_quietly, name="handful-project", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._starting:
            self._stopping.set()
        if self._thread:
            self._thread.join()

    def _run_quietly(self) -> None:
        with suppress(HandfulError):  # It is kept as the failure.
            self.run()

    def _pending(self, images: Sequence[Image]) -> list[Image]:
        self._store.catch_up()
        return [image for image in images if image.digest not in self._store and image not in self.errors]

    def _work_through(self, pending: list[Image]) -> None:
        # Shuffled, so that what is embedded so far is a fair sample of the folder.
        order = [pending[place].id for place in np.random.default_rng(0).permutation(len(pending))]
        for start in range(0, len(order), CHUNK):
            ids = dict.fromkeys([*self._first(), *order[start : start + CHUNK]])
            known = self._catalog.images.by_id
            waiting = self._pending([known[number] for number in ids if number in known and known[number].present])
            for first in range(0, len(waiting), CHUNK):
                self._embed(self._pending(self._catalog.identify(waiting[first : first + CHUNK])))

    def _embed(self, images: Sequence[Image]) -> None:
        sources = [self._catalog.images.source(image) for image in images]
        rows: dict[bytes, np.ndarray] = {}
        errors = {}
        with closing(self._model.encoder.stream(sources)) as stream:
            for image, source, row in zip(images, sources, stream, strict=True):
                if self._stopping.is_set():
                    raise TaskError("the project was closed while its images were being embedded: open it again")
                try:
                    if isinstance(row, TaskError):
                        raise row
                    if (digest := source.digest()) != image.digest:
                        raise ImageError(f"{source} changed while it was being read: refresh the project")
                    rows[digest] = row
                except TaskError as error:
                    errors[image] = str(error)
        self.errors = self.errors | errors
        if rows:
            self._store.add(rows)
