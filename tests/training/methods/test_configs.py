"""The papers' configs."""

import json
import re
from pathlib import Path

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from handful_training.data.pool import Pool
from handful_training.fitting.distributed import World
from handful_training.fitting.trainer import Trainer
from handful_training.recipes.config import load_config, validate_config
from handful_training.recipes.files import shipped_names

NAMES = [name for name in shipped_names() if re.search(r"-\d+w\d+s", name)]
SMALLER = {
    "conv4": ["backbone.filters=2"],
    "high-end": ["backbone.growth=2", "backbone.filters=2", "backbone.pooled_size=2"],
    "head": ["backbone.views=2", "backbone.components=2"],
    "leo": ["backbone.code_size=2"],
    "matching": ["backbone.filters=2"],
    "transfer": ["backbone.filters=2"],
}


def test_each_is_the_config_that_was_released_under_its_name():
    released = json.loads(Path(__file__).with_name("paper_configs.json").read_bytes())
    assert released
    for name, table in released.items():
        assert load_config(name) == validate_config(table, name), name


@pytest.mark.parametrize("name", NAMES)
def test_takes_a_step(name):
    full = load_config(name)
    assert f"-{full.tasks.ways}w{full.tasks.shots}s" in name
    config = load_config(name, [*SMALLER[full.backbone.kind], "tasks.targets=1", "train.tasks_per_update=1"])
    learner = config.new_learner((8,) if config.trunk else (16, 16, 3))
    classes = torch.arange(20 * 6).view(20, 6)
    inputs = torch.randint(256, (classes.numel(), *learner.layout.input_shape))
    pool = Pool("noise", inputs.float() if config.trunk else inputs.byte(), list(classes.numpy()))
    before = parameters_to_vector(learner.backbone.parameters())

    metrics = Trainer(config, learner, [pool], [], World(torch.device("cpu"))).update(0)

    assert metrics["gradient_norm"] > 0
    assert not torch.equal(parameters_to_vector(learner.backbone.parameters()), before)
