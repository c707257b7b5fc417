"""The weights that a run starts from, which may have been trained on another trunk or image size."""

import json
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file

from handful.bundle import open_bundle
from handful.bundle.manifest import EMBED_FILE, WEIGHTS_FILE, Trunk
from handful.core.errors import ModelError
from handful.core.settings import Settings
from handful.core.terminal import say
from handful_training.messages import listing
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights, stored_weights
from handful_training.parts.component import Tensors
from handful_training.runs.run import Run
from handful_training.runs.setup import StartingWeights
from handful_training.trunks.records import RECORDS

BASE = "base"
"""The name of the weights that `default`, `fast` and `accurate` start from. The config of that name trains such."""
BASE_FOLDER = Path(__file__).with_name("base_weights")
CALIBRATED = ("backbone.mean", "backbone.scale", "backbone.damping.directions", "backbone.damping.gain")


def open_starting_weights(name: str, settings: Settings) -> StartingWeights:
    """From `base`, a bundle's name or a bundle's folder."""
    if name == BASE:
        origin = json.loads((BASE_FOLDER / "origin.json").read_bytes())
        weights, trunk = load_file(BASE_FOLDER / WEIGHTS_FILE), Trunk.model_validate(origin["trunk"])
        return StartingWeights(BASE, origin["model_id"], weights, origin["data"], origin["size"], trunk)
    bundle = open_bundle(name, settings)
    bundle.verify()
    manifest = bundle.manifest
    return StartingWeights(
        bundle.name,
        bundle.model_id,
        load_file(bundle.folder / WEIGHTS_FILE),
        manifest.data,
        manifest.preprocessing.size,
        manifest.trunk,
        trunk_config=manifest.config.get("trunk"),
        trunk_graph=bundle.folder / EMBED_FILE,
    )


def needs_calibration(run: Run, start: StartingWeights) -> bool:
    """Whether the starting weights lack a calibration that suits this run's features and head."""
    trunk = run.record.trunk
    if trunk is None or start.trunk is None or run.config.backbone.kind not in ("kernel-head", "primal-head"):
        return False
    lacks_damping = bool(getattr(run.config.backbone, "damped", 0)) and CALIBRATED[-1] not in start.weights
    return lacks_damping or trunk.sources != start.trunk.sources or run.config.data.size != start.size


def starting_learner(run: Run, start: StartingWeights | None) -> Learner:
    """The backbone must fit the starting weights. Layers of the other parts that they lack start untrained."""
    learner = run.config.new_learner(run.record.input_shape)
    if start is None:
        return learner
    weights, new = dict(start.weights), stored_weights(learner)
    if run.record.trunk and start.trunk and needs_calibration(run, start):
        if run.record.trunk.joined and not start.trunk.joined:
            weights = _with_more_views(weights, new, *_matching_views(run.record.trunk, start))
        weights |= {name: own for name, own in new.items() if name in CALIBRATED}
    untrained = {name: own for name, own in new.items() if name not in weights and not name.startswith("backbone.")}
    load_weights(learner, weights | untrained, f"--init {start.name}")
    if layers := sorted({".".join(name.split(".")[:2]) for name in untrained}):
        say(f"{start.name} has no weights for {listing(layers)}, which start untrained")
    return learner


def _matching_views(trunk: Trunk, start: StartingWeights) -> tuple[list[int], int]:
    """For each of the trunk's views, the start's view of the same block and pooling, and how many views the start has.

    An output that is wider than the start's counts as several views.
    """
    assert start.trunk
    record = RECORDS.get(start.trunk.source.repository) if start.trunk.source else None
    known = record.outputs if record else start.trunk.outputs
    numbers = {output.name: number for number, output in enumerate(known)}
    views = []
    for output in trunk.outputs:
        name = ".".join(output.name.split(".")[-2:])
        if name not in numbers:
            raise ModelError(f"--init {start.name} has no view like {output.name}: train without --init")
        views += [numbers[name]] * (output.width // known[0].width)
    return views, len(known)


def _with_more_views(weights: Tensors, new: Tensors, matches: Sequence[int], known: int) -> Tensors:
    """A tensor that grows with the views starts with one row for each. A new view copies the row of its match."""
    grown = {}
    for name, own in new.items():
        if name in weights and own.ndim and len(own) - len(weights[name]) == len(matches) - known:
            grown[name] = weights[name][[*matches, *range(known, len(weights[name]))]]
    return weights | grown
