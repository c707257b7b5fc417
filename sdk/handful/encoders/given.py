"""Stands in for an encoder that handful does not have, such as that of `Features.from_array`."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful.features.rows import EmbedderRecord
from handful.inputs import Source


class GivenEncoder(ImageEncoder):
    """It passes on features that are given, and can make none."""

    def __init__(self, record: EmbedderRecord, size: int, settings: Settings, device: str) -> None:
        super().__init__(Path(), None, size, settings, device=device)
        self.record, self._name = record, record.name
        self.graph_file = self._refuse

    def _compute(self, sources: Sequence[Source]) -> Generator[np.ndarray | TaskError]:
        return self._refuse() if sources else super()._compute(sources)

    def _refuse(self, **_: object) -> NoReturn:
        raise TaskError(
            f"some features are of the embedder {self._name}, which this model cannot run on an image:"
            " give every image as features of that embedder, or start again from the images"
        )
