"""A set's inputs to a learner, by the path that serving takes. Each image is decoded or embedded once, ever."""

import sqlite3
from functools import partial

import numpy as np
import torch

from handful.core.errors import OutputError
from handful.core.settings import Settings
from handful.core.terminal import progress_bar
from handful.core.threads import map_in_threads
from handful.encoders.disk_store import DiskStore
from handful.encoders.image import ImageEncoder
from handful.images import decoder
from handful.inputs import Source
from handful_training.data.pool import Pool
from handful_training.data.sets import ImageSet


def read_pool(image_set: ImageSet, embedder: ImageEncoder, settings: Settings) -> Pool:
    return Pool(image_set.name, torch.from_numpy(read_inputs(image_set, embedder, settings)), image_set.class_rows)


def read_inputs(image_set: ImageSet, embedder: ImageEncoder, settings: Settings) -> np.ndarray:
    """One row for each of `image_set.images`: a trunk's features, or else pixels."""
    images = image_set.images
    with progress_bar(f"reading {image_set.name}") as progress:
        if embedder.fingerprint:
            return embedder.embed(images, progress)

        pixels = np.empty((len(images), embedder.size, embedder.size, 3), np.uint8)
        folder = settings.cache / "pixels"
        try:
            store = DiskStore(folder, settings.disk_cache_mib << 20)
            rows = map_in_threads(partial(_decode, store, embedder.size, settings), images, settings.threads)
            for number, decoded in enumerate(rows):
                pixels[number] = decoded
                progress(number + 1, len(images))
        except (OSError, sqlite3.Error) as error:
            raise OutputError(f"cannot cache images in {folder} ({error}): delete it, or set HANDFUL_CACHE") from error
        return pixels


def _decode(store: DiskStore, size: int, settings: Settings, image: Source) -> np.ndarray:
    key = f"{size} {decoder.VERSION} ".encode() + image.digest()
    if (stored := store.get(key)) is None:
        stored = decoder.decode(image, size, settings).tobytes()
        store.put(key, stored)
    return np.frombuffer(stored, np.uint8).reshape(size, size, 3)
