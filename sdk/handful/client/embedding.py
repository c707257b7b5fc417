"""Embedding a pile of any size through a server, one request's worth at a time."""

import logging
from collections.abc import Iterator, Sequence

from handful.client.call import EmbedCall
from handful.client.images import Shrinker
from handful.client.packer import PART_HEADER_BYTES
from handful.errors import TaskError
from handful.features.mapped import Spool
from handful.features.rows import EmbedderRecord, Row
from handful.features.value import Features
from handful.inputs import Source
from handful.predictions import OnError
from handful.protocol import Catalog
from handful.wording import counted, some

logger = logging.getLogger(__name__)

# Far inside the server's deadline, and little is lost when a request has to be sent again.
IMAGES_A_REQUEST = 256


class Embedding:
    def __init__(self, model: str | None, shrinker: Shrinker, images: Sequence[Source], on_error: OnError) -> None:
        self._model, self._shrinker, self._images, self._on_error = model, shrinker, images, on_error
        self._spools: dict[EmbedderRecord, Spool] = {}
        self._parts: list[Features] = []

    def calls(self, catalog: Catalog) -> Iterator[EmbedCall]:
        served = catalog.served(self._model)
        room = catalog.limits.body_bytes // (3 * served.preprocessing.size**2 + 2 * PART_HEADER_BYTES)
        step = max(1, min(IMAGES_A_REQUEST, served.embed_images or catalog.limits.images, room))
        for start in range(0, len(self._images), step):
            yield EmbedCall(self._model, self._shrinker, self._images[start : start + step], self._on_error)

    def keep(self, call: EmbedCall, record: EmbedderRecord, outcomes: list[Row | TaskError]) -> None:
        spool = self._spools.setdefault(record, Spool(record))
        names, rows, errors = [], [], {}
        for image, outcome in zip(call.images, outcomes, strict=True):
            if isinstance(outcome, TaskError):
                errors[image.name] = str(outcome)
            else:
                names.append(image.name)
                rows.append(spool.keep(outcome.values()))
        self._parts.append(Features(record, names, rows, errors))

    def features(self) -> Features:
        """Joining refuses the parts if the server changed its embedder on the way."""
        features = Features.join(self._parts)
        if errors := features.errors:
            logger.warning("left out %s: %s", counted(len(errors), "image"), some(errors.values(), most=3))
        return features
