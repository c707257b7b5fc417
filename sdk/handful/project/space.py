"""The images that have features, as numbered rows. A missing one is among them, since its label still teaches."""

from collections.abc import Iterable, Sequence

import numpy as np

from handful.core.records import TrunkOutput
from handful.features.rows import columns_of, vector_outputs
from handful.project.catalog import Images
from handful.project.store import FeatureStore, vectors_of

CENTRE_SAMPLE = 2048


class Space:
    def __init__(self, images: Images, store: FeatureStore) -> None:
        self.catalog, self.stored = images, len(store)
        missing = (image for image in images.by_id.values() if not image.present)
        self.images = [image for image in (*images.present.values(), *missing) if image.digest in store]
        self.row_of = {image.id: row for row, image in enumerate(self.images)}
        self.present = np.array([image.present for image in self.images], bool)
        self.features = [store[image.digest] for image in self.images]
        sample = self.features[:: len(self.features) // CENTRE_SAMPLE + 1]
        self._centre = vectors_of(sample).mean(0) if sample else np.empty(0, np.float32)
        self._outputs, self._searched = vector_outputs(store.record.outputs), dict[str, np.ndarray]()

    def products(self, output: TrunkOutput, direction: np.ndarray) -> np.ndarray:
        """Of `direction` with that output, at unit length, for the present images. It stays in memory after this."""
        if output.name not in self._searched:
            columns = columns_of((output,), self._outputs)
            assert columns is not None
            rows = self.features[: self.present.sum()]  # They come first.
            self._searched[output.name] = vectors_of(rows, slice(columns[0], columns[-1] + 1))
        return self._searched[output.name] @ direction * len(self._outputs) ** 0.5

    def rows(self, names: Iterable[str]) -> np.ndarray:
        """Those of the names that have features."""
        images = (self.catalog.present.get(name) for name in names)
        return np.array([self.row_of[image.id] for image in images if image and image.id in self.row_of], int)

    def names(self, rows: Iterable[int]) -> list[str]:
        return [self.images[row].name for row in rows]

    def vectors(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Unit vectors from the middle of the pile, so that what all its images share does not count."""
        if not len(rows):
            return np.empty((0, len(self._centre)), np.float32)
        vectors = vectors_of([self.features[row] for row in rows])
        vectors -= self._centre
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-9
        return vectors
