"""The written graphs against PyTorch, on task shapes that they were not traced with."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

from handful.bundle.manifest import ADAPT_FILE, PREDICT_FILE, WEIGHTS_FILE
from handful.errors import ModelError
from handful.runtime.graph import Graph
from handful_training.export.graphs import STATE, WEIGHTS, adapt_outputs, example_task, predict_outputs
from handful_training.model.ensemble import Ensemble
from handful_training.parts.component import Tensors

TOLERANCE = 1e-4
# The shots of each class, and the targets. Tracing likes to assume that a size is not 1, or that two sizes differ.
SHAPES = [([1, 1], 1), ([1] * 5, 5), ([3, 3], 2), ([1, 3, 9, 2], 40)]
# A unit within rounding of a ReLU's corner flips an inner gradient, on a rare task. A wrong graph fails on them all.
TRIES = 3


class GraphPair:
    """A folder's adapt and predict graphs, run as the SDK runs them."""

    def __init__(self, folder: Path) -> None:
        self.adapt = Graph(folder / ADAPT_FILE, "cpu", threads=1, fixed_shapes=False)
        self.predict = Graph(folder / PREDICT_FILE, "cpu", threads=1, fixed_shapes=False)
        self.weights = {WEIGHTS + name: array for name, array in load_file(folder / WEIGHTS_FILE).items()}

    @torch.no_grad()
    def difference(self, model: Ensemble, task: Tensors) -> float:
        """The largest between any probability of the graphs and the model's. Infinite where one is NaN."""
        expected = adapt_outputs(model, task)
        expected |= predict_outputs(model, task | expected)
        inputs = {name: tensor.numpy() for name, tensor in task.items()} | self.weights
        outputs = self.adapt.run(inputs)
        outputs |= self.predict.run(inputs | outputs)
        gaps = [
            (outputs[name].numpy() - expected[name].numpy()).ravel() for name in expected if not name.startswith(STATE)
        ]
        return float(np.nan_to_num(np.abs(np.concatenate(gaps)), nan=np.inf, posinf=np.inf).max())


def check_graphs(model: Ensemble, folder: Path) -> float:
    """The largest difference over the shapes. Raises past the tolerance."""
    graphs = GraphPair(folder)
    largest = 0.0
    for shots, targets in SHAPES:
        for seed in range(1, TRIES + 1):
            task = example_task(model, shots, targets, seed)
            if (difference := graphs.difference(model, task)) <= TOLERANCE:
                break
        else:
            shape = f"{len(task['support'])} support images, {task['labels'].shape[1]} classes and {targets} targets"
            raise ModelError(
                f"the graphs differ from PyTorch by {difference:.2g} for {shape}, so no bundle was written"
            )
        largest = max(largest, difference)
    return largest
