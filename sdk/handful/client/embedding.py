"""Embedding a pile of any size through a server, one request's worth at a time."""

import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from handful.client.call import Call
from handful.client.form import name_on_server
from handful.client.packer import PART_HEADER_BYTES, Packer
from handful.core.wording import counted, some
from handful.features.file import open_streamed_rows
from handful.features.mapped import RowSpool
from handful.features.rows import EmbedderRecord
from handful.features.value import Features
from handful.inputs import Source
from handful.predictions import OnError
from handful.wire.protocol import Catalog

logger = logging.getLogger(__name__)

# Far inside the server's deadline, and little is lost when a request has to be sent again.
IMAGES_A_REQUEST = 256


@dataclass
class EmbedCall(Call[Features]):
    route = "embed"
    images: Sequence[Source]
    on_error: OnError
    spools: dict[EmbedderRecord, RowSpool] = field(default_factory=dict)
    """The parts of a call share them, and so share one budget of memory."""

    def parts(self, catalog: Catalog) -> Iterator["EmbedCall"]:
        """Calls that each fit the server's limits."""
        served = catalog.served(self.model)
        room = catalog.limits.body_bytes // (3 * served.preprocessing.size**2 + 2 * PART_HEADER_BYTES)
        step = max(1, min(IMAGES_A_REQUEST, served.embed_images or catalog.limits.images, room))
        for start in range(0, len(self.images), step):
            yield replace(self, images=self.images[start : start + step])

    def _pack(self, packer: Packer) -> None:
        packer.add_targets(self.images, self.on_error)

    def answer(self, reply: bytes) -> Features:
        index, sent_rows = open_streamed_rows(io.BytesIO(reply), "the server's answer")
        spool = self.spools.setdefault(index.embedder, RowSpool(index.embedder))
        names: list[str] = []
        errors = {}
        for image in self.images:
            name, place = name_on_server(image.name), len(names)
            if index.names[place : place + 1] == [name]:
                names.append(image.name)
            else:
                errors[image.name] = self._packer.skipped.get(image) or index.errors[name]
        return Features(index.embedder, names, [spool.keep(row.values()) for row in sent_rows], errors)


def joined(parts: list[Features]) -> Features:
    """Joining refuses the parts if the server changed its embedder on the way."""
    features = Features.join(parts)
    if errors := features.errors:
        logger.warning("left out %s: %s", counted(len(errors), "image"), some(errors.values(), most=3))
    return features
