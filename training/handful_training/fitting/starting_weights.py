"""The weights that a run starts from, which may have been trained on another trunk or image size."""

import torch
from safetensors.torch import load_file
from torch import Tensor

from handful.bundle import open_bundle
from handful.bundle.manifest import EMBED_FILE, WEIGHTS_FILE, Trunk
from handful.core.settings import Settings
from handful.core.terminal import say
from handful.heads.views import READER
from handful_training.messages import listing
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights, stored_weights
from handful_training.parts.component import Tensors
from handful_training.runs.run import Run
from handful_training.runs.setup import StartingWeights

CALIBRATED = (
    "backbone.mean",
    "backbone.scale",
    *(READER + name for name in ("columns", "mean", "scale", "nuisance", "unit")),
)
VIEW_EMBEDDINGS = f"{READER}embeddings"


def open_starting_weights(name: str, settings: Settings) -> StartingWeights:
    """From a bundle's name or folder."""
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
    """Whether the starting weights' feature statistics are of other features than this run's."""
    trunk = run.record.trunk
    if trunk is None or start.trunk is None or not any(name in start.weights for name in CALIBRATED):
        return False
    is_same_network = trunk.sources == start.trunk.sources and run.config.data.size == start.size
    return not is_same_network or (VIEW_EMBEDDINGS in start.weights and trunk.outputs != start.trunk.outputs)


def starting_learner(run: Run, start: StartingWeights | None) -> Learner:
    """The backbone must fit the starting weights. Layers of the other parts that they lack start untrained."""
    learner = run.config.new_learner(run.record.input_shape)
    if start is None:
        return learner
    weights, new = dict(start.weights), stored_weights(learner)
    if run.record.trunk and start.trunk and needs_calibration(run, start):
        if VIEW_EMBEDDINGS in weights and VIEW_EMBEDDINGS in new:
            weights[VIEW_EMBEDDINGS] = _view_embeddings(run.record.trunk, new, start.trunk, weights)
        weights |= {name: own for name, own in new.items() if name in CALIBRATED}
    untrained = {name: own for name, own in new.items() if name not in weights and not name.startswith("backbone.")}
    load_weights(learner, weights | untrained, f"--init {start.name}")
    if layers := sorted({".".join(name.split(".")[:2]) for name in untrained}):
        say(f"{start.name} has no weights for {listing(layers)}, which start untrained")
    return learner


def _view_embeddings(trunk: Trunk, new: Tensors, known_trunk: Trunk, known: Tensors) -> Tensor:
    """A view starts as the known one of the same block and pooling. Any other starts blank."""

    def view_names(trunk: Trunk, weights: Tensors) -> list[str]:
        width = weights[f"{READER}columns"].shape[1]
        return [each.name_in_network for each in trunk.outputs for _ in range(0, each.width, width)]

    rows = dict(zip(view_names(known_trunk, known), known[VIEW_EMBEDDINGS], strict=True))
    blank = torch.zeros_like(known[VIEW_EMBEDDINGS][0])
    return torch.stack([rows.get(name, blank) for name in view_names(trunk, new)])
