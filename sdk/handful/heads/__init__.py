"""Heads turn features into probabilities. Each kind is one file and one line here, and a manifest names its kind."""

from collections.abc import Sequence

from handful.bundle import Bundle
from handful.core.errors import ModelError
from handful.core.records import TrunkOutput
from handful.core.settings import Settings
from handful.heads.base import Head
from handful.heads.kernel import KernelHead
from handful.heads.one_class import OneClassHead
from handful.heads.patches import PatchHead
from handful.heads.recall import RecallHead
from handful.heads.sets import SetHead
from handful.heads.traced import TracedHead
from handful.onnx.device import Device

KINDS: dict[str, type[Head]] = {
    "kernel": KernelHead,
    "one-class": OneClassHead,
    "patches": PatchHead,
    "sets": SetHead,
    "traced": TracedHead,
}


def open_head(bundle: Bundle, device: Device, settings: Settings, outputs: Sequence[TrunkOutput] = ()) -> Head:
    """`outputs` are those of the encoder that it reads."""
    if (kind := bundle.manifest.head.kind) not in KINDS:
        raise ModelError(
            f"the model {bundle.name} has a head of the kind {kind!r}, and this handful knows {', '.join(KINDS)}:"
            " upgrade handful"
        )
    head_type = RecallHead if bundle.manifest.outputs.recall else KINDS[kind]
    return head_type(bundle, device, settings, tuple(outputs))
