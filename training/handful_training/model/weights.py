"""A learner's tensors, under the names that checkpoints and bundles store."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from handful.core.errors import ModelError
from handful_training.model.learner import Learner


def stored_weights(learner: Learner) -> dict[str, Tensor]:
    """The learner's own parameters and buffers, by stored name."""
    names = learner.stored_names()
    return {names[key]: weight for key, weight in learner.state_dict(keep_vars=True).items()}


@torch.no_grad()
def load_weights(learner: Learner, weights: Mapping[str, Tensor], source: str | Path) -> None:
    """Fill every tensor of the learner. `weights` may hold others too."""
    for name, own in stored_weights(learner).items():
        if name not in weights or weights[name].shape != own.shape:
            found = f"one of shape {list(weights[name].shape)}" if name in weights else "none"
            raise ModelError(
                f"{source} does not fit the config, which needs a tensor {name} {list(own.shape)}: it has {found}"
            )
        own.copy_(weights[name])
