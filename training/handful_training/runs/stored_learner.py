"""A bundle's weights, back in PyTorch."""

from safetensors.torch import load_file

from handful.bundle import Bundle
from handful.bundle.manifest import MANIFEST_FILE, WEIGHTS_FILE
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights
from handful_training.recipes.config import Config, stored_config


def stored_learner(bundle: Bundle, input_shape: tuple[int, ...], config: Config | None = None) -> Learner:
    """Under its own config, or under one that needs no further weights."""
    config = config or stored_config(bundle.manifest.config, bundle.folder / MANIFEST_FILE)
    learner = config.new_learner(input_shape)
    load_weights(learner, load_file(bundle.folder / WEIGHTS_FILE), bundle.name)
    return learner.eval()
