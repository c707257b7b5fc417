"""Reading bundles and runs of earlier format versions. Their files keep their bytes, and their models their ids."""

import hashlib
import json
from typing import Any

from handful.bundle.manifest import Trunk
from handful.core.records import UNNAMED_OUTPUT, TrunkOutput

SUCCESSORS = {"default-1": "default", "sca-1": "sca", "caml-1": "caml"}
"""For stored files that name a retired model."""
HEAD_OF_BACKBONE = {"kernel-head": "kernel", "primal-head": "kernel", "patch-head": "patches"}
DINOV2_WIDTH = 384
DINOV2_POOLINGS = {
    3: ("mean", "centre"),
    6: ("mean", "spread", "centre", "core"),
    9: ("mean", "spread", "centre", "upper_left", "upper_right", "lower_left", "lower_right"),
    12: ("class", "mean", "max", "centre", "core"),
}
IN_VECTORS = ("block12.class", "block12.centre")


def migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest's fields, as today's version has them. Version 1 named its head only in the training config."""
    if fields["format_version"] > 1:
        return fields
    backbone = fields["config"].get("backbone", {}).get("kind")
    return fields | {"format_version": 2, "head": {"kind": HEAD_OF_BACKBONE.get(backbone, "traced")}}


def model_id(fields: dict[str, Any]) -> str:
    """A hash of the fields that version 1 had. Users' files hold it, so migrating a manifest must not change it."""
    first = {name: value for name, value in fields.items() if name != "head"} | {"format_version": 1}
    return hashlib.sha256(json.dumps(first, sort_keys=True).encode()).hexdigest()[:16]


def named_outputs(trunk: Trunk, width: int) -> tuple[TrunkOutput, ...]:
    """For a trunk that names none. `width` is that of its features."""
    names = [f"block{block}.{pooling}" for block, poolings in DINOV2_POOLINGS.items() for pooling in poolings]
    if trunk.source and trunk.source.repository == "facebook/dinov2-small" and width == len(names) * DINOV2_WIDTH:
        return tuple(TrunkOutput(name=name, width=DINOV2_WIDTH, in_vectors=name in IN_VECTORS) for name in names)
    return (TrunkOutput(name=UNNAMED_OUTPUT, width=width, in_vectors=True),)
