"""Data, a config and a trunk small enough to train on in a moment."""

import json
import sys

import numpy as np
import torch

from handful_training.fitting.fit import fit
from handful_training.recipes.config import load_config
from handful_training.runs.run import Run
from tests import toy

COMMAND = [sys.executable, "-m", "handful_training"]
CONFIG = """
method = "SCA"
data = { size = 8, validation_share = 0.25, test_share = 0.25 }
tasks = { kind = "fixed", ways = 3, targets = 2, rotate = true }
backbone = { kind = "conv4", filters = 4, downsample = "stride" }
inner = { kind = "maml++", steps = 1 }
critic = { kind = "sca" }

[train]
epochs = 3
updates_per_epoch = 2
tasks_per_update = 3
learning_rate = 0.01
final_learning_rate = 0.001
validation_tasks = 8
"""


def write_set(folder, classes=12, images=6, seed=0):
    """Class folders `c00`, `c01`..., each of noisy copies of its own pattern."""
    random = np.random.default_rng(seed)
    for number in range(classes):
        pattern = random.uniform(0, 255, 3) + random.normal(0, 20, (8, 8, 3))
        for image in range(images):
            pixels = np.clip(pattern + random.normal(0, 30, pattern.shape), 0, 255).astype(np.uint8)
            toy.write(folder / f"c{number:02}" / f"{image}.png", toy.encode(pixels))
    return folder


def write_trunk(folder):
    """A ResNet with random weights and 8 features, saved as the hub holds one."""
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    model = ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")).eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2] * 3})
    )
    return model


def train(config_file, data, out, *overrides, device="cpu", **options):
    fit(load_config(config_file, overrides), data, out, device=device, **options)
    return Run.open(out)
