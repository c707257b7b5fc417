"""What a run starts from: a bundle's weights, also where that bundle read another trunk or image size."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file

from handful.bundle import DEFAULT_MODEL, Bundle, open_bundle
from handful.bundle.catalog import SHIPPED
from handful.bundle.first_release import RETIRED, has_kernel_head, with_named_outputs
from handful.bundle.manifest import WEIGHTS_FILE, TrunkOutput
from handful.errors import ModelError
from handful.settings import Settings
from handful.terminal import say
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights, stored_weights
from handful_training.parts.component import Tensors
from handful_training.recipes.config import Config
from handful_training.runs.run import Run

CALIBRATED = ("backbone.mean", "backbone.scale", "backbone.damping.directions", "backbone.damping.gain")


def starting_bundle(name: str, config: Config, settings: Settings) -> Bundle:
    """A config with the first release's parts finds no weights for them in today's model of that name."""
    start = open_bundle(name, settings)
    if start.name == DEFAULT_MODEL:
        needs_first = config.inner.kind != "none" or config.modulator.kind == "caml-views"
    else:
        needs_first = config.backbone.kind == "kernel-head"
    first = next((retired for (once, _), retired in RETIRED.items() if SHIPPED / once == start.folder), None)
    if first and needs_first:
        say(f"starts from {first}, which has this config's parts")
        return open_bundle(SHIPPED / first, settings)
    return start


def reads_other_features(run: Run, start: Bundle) -> bool:
    """Whether the start's calibration is of no use to this run."""
    trunk, theirs = run.record.trunk, start.manifest.trunk
    if trunk is None or theirs is None or not has_kernel_head(start.manifest):
        return False
    return trunk.sources != theirs.sources or run.config.data.size != start.manifest.preprocessing.size


def first_learner(run: Run, start: Bundle | None) -> Learner:
    learner = run.config.new_learner(run.record.input_shape)
    if start is None:
        return learner
    weights = load_file(start.folder / WEIGHTS_FILE)
    trunk, theirs = run.record.trunk, start.manifest.trunk
    if trunk and theirs and reads_other_features(run, start):
        if trunk.joined and not theirs.joined:
            known = with_named_outputs(theirs, len(weights[CALIBRATED[0]])).outputs
            weights = _with_views(weights, _namesakes(trunk.outputs, known, start.name), len(known), learner)
        weights |= {name: own for name, own in stored_weights(learner).items() if name in CALIBRATED}
    load_weights(learner, weights, f"--init {start.name}")
    return learner


def _namesakes(outputs: Sequence[TrunkOutput], known: Sequence[TrunkOutput], source: str) -> list[int]:
    """For each view, the known one of the same block and pooling. A wider output is several views."""
    numbers = {output.name: number for number, output in enumerate(known)}
    views = []
    for output in outputs:
        name = ".".join(output.name.split(".")[-2:])
        if name not in numbers:
            raise ModelError(f"--init {source} has no view like {output.name}: train without --init")
        views += [numbers[name]] * (output.width // known[0].width)
    return views


def _with_views(weights: Tensors, namesakes: list[int], known: int, learner: Learner) -> Tensors:
    """A tensor that grows with the views has a row for each, first. A new view starts from its namesake's."""
    grown = {}
    for name, own in stored_weights(learner).items():
        if name in weights and own.ndim and len(own) - len(weights[name]) == len(namesakes) - known:
            grown[name] = torch.cat([weights[name][namesakes], weights[name][known:]])
    return weights | grown
