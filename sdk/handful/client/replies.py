"""From a reply to what a local call returns, with the labels, names and images that the wire does not carry."""

import io
import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from handful.client.form import name_on_server
from handful.client.packer import Packer
from handful.features.file import open_rows
from handful.features.mapped import RowSpool
from handful.features.rows import EmbedderRecord
from handful.features.value import Features
from handful.inputs.classifier_file import examples_of, restored
from handful.result import Result
from handful.wire.protocol import from_reply, with_classes


def read_result(packer: Packer, reply: bytes) -> Result:
    result, support = _with_own_targets(packer, reply), packer.call.support
    assert support
    return replace(
        with_classes(result, support.real_classes),
        doubtful_support=packer.own_names(result.doubtful_support),
        nearest=[packer.own_names(names) for names in result.nearest],
    )


def read_published_result(packer: Packer, reply: bytes) -> Result:
    if (result := _with_own_targets(packer, reply)).classifier is None:
        raise ValueError("the reply names no classifier")
    return result


def _with_own_targets(packer: Packer, reply: bytes) -> Result:
    result, targets = from_reply(json.loads(reply)), packer.call.targets
    # Where every target was skipped, the reply cannot show which outputs there are.
    lacks_unknown = packer.served.outputs.unknown and result.unknown is None
    return replace(
        result,
        names=[target.name for target in targets],
        unknown=np.full(len(result), np.nan) if lacks_unknown else result.unknown,
        row_errors=[packer.skipped.get(*pair) for pair in zip(targets, result.row_errors, strict=True)],
        sources=targets,
    )


def read_classifier_file(packer: Packer, reply: bytes) -> bytes:
    support = packer.call.support
    assert support
    unsent_images = {
        number: packer.image_to_store(source)
        for number, source in enumerate(support.sources)
        if source in packer.spared
    }
    return restored(reply, examples_of(support), packer.own_names, unsent_images)


def read_features(spool_for: Callable[[EmbedderRecord], RowSpool], packer: Packer, reply: bytes) -> Features:
    index, sent_rows = open_rows(io.BytesIO(reply), "the server's answer", streamed=True)
    spool = spool_for(index.embedder)
    names: list[str] = []
    errors = {}
    for image in packer.call.targets:
        name, place = name_on_server(image.name), len(names)
        if index.names[place : place + 1] == [name]:
            names.append(image.name)
        else:
            errors[image.name] = packer.skipped.get(image) or index.errors[name]
    return Features(index.embedder, names, [spool.keep(row.values()) for row in sent_rows], errors)
