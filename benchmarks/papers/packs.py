"""An experiment's inputs in one file, so that its many runs neither decode nor embed, and need no trunk."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful_training.data.inputs import read_pool
from handful_training.data.pool import Pool
from handful_training.data.splits import split_corpus
from handful_training.recipes.config import Config

ALREADY_REDUCED = "backbone.components="
"""A pack's features have passed the backbone's `standardise`, which no run changes."""


def write_pack(config: Config, data: Path, out: Path) -> None:
    settings = Settings.from_environment()
    corpus = split_corpus(data, None, config.data, config.tasks)
    with tempfile.TemporaryDirectory() as folder:
        trunk = config.trunk.write(config.data.size, Path(folder, "embed.onnx")) if config.trunk else None
        embedder = ImageEncoder(Path(folder), trunk, config.data.size, settings, device="auto", disk_cache=True)
        pools = {part: [read_pool(each, embedder, settings) for each in sets] for part, sets in vars(corpus).items()}
    backbone = config.new_learner(tuple(pools["train"][0].inputs.shape[1:])).backbone
    backbone.calibrate(pool.inputs[rows] for pool in pools["train"] for rows in pool.classes)
    arrays = {}
    for part in pools:
        for pool in pools[part]:
            inputs = backbone.standardise(pool.inputs)
            arrays[f"{part}/{pool.name}/inputs"] = (inputs.half() if config.trunk else inputs).numpy()
            arrays[f"{part}/{pool.name}/sizes"] = np.array([len(rows) for rows in pool.classes])
    np.savez_compressed(out, **arrays)


def read_pack(path: Path, part: str) -> list[Pool]:
    pools = []
    with np.load(path) as arrays:
        for key in sorted(arrays):
            if key.startswith(f"{part}/") and key.endswith("/inputs"):
                name, inputs = key.split("/")[1], torch.from_numpy(arrays[key])
                classes = np.split(np.arange(len(inputs)), arrays[f"{part}/{name}/sizes"].cumsum()[:-1])
                pools.append(Pool(name, inputs.float() if inputs.is_floating_point() else inputs, classes))
    return pools
