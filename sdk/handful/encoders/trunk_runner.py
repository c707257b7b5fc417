"""Runs a trunk on one core an image, or on all cores for an image that comes alone."""

from functools import cache
from pathlib import Path

import numpy as np

from handful.onnx.device import Device
from handful.onnx.graph import Graph

WIDE_FROM = 2
"""A session for all cores costs more to open than it saves on one image, so it waits for this many lone ones."""


class TrunkRunner:
    def __init__(self, path: Path, device: Device, threads: int) -> None:
        self._narrow = Graph(path, device, threads=1, fixed_shapes=True)
        self._wide = cache(lambda: Graph(path, device, threads=threads, fixed_shapes=True))
        self._may_widen = device == "cpu" and threads > 1
        self._lone_images = 0
        self._running: set[int] = set()
        self.width: int = self._narrow.output_shapes["features"][1]

    def run(self, pixels: np.ndarray, *, is_lone: bool) -> np.ndarray:
        """The features are the same either way."""
        self._lone_images += is_lone
        widens = is_lone and self._may_widen and self._lone_images >= WIDE_FROM and not self._running
        self._running.add(id(pixels))
        try:
            return (self._wide() if widens else self._narrow).run({"pixels": pixels})["features"].numpy().copy()
        finally:
            self._running.discard(id(pixels))
