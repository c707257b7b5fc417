"""The written graphs against PyTorch, on task shapes that they were not traced with."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

from handful.bundle.manifest import WEIGHTS_FILE
from handful.core.errors import ModelError
from handful.core.records import LEVEL_OUTPUT
from handful.heads.traced import KEPT
from handful.onnx.graph import Graph
from handful_training.export.graphs import STATE, WEIGHTS, example_task, graph_sources
from handful_training.model.ensemble import Ensemble
from handful_training.parts.component import Tensors

TOLERANCE = 1e-4
# The shots of each class, and the targets. Tracing likes to assume that a size is not 1, or that two sizes differ.
SHAPES = [([1, 1], 1), ([1] * 5, 5), ([3, 3], 2), ([1, 3, 9, 2], 40)]
# A unit within rounding of a ReLU's corner flips an inner gradient, on a rare task. A wrong graph fails on them all.
TRIES = 3
CONSTANT_COLUMNS = LEVEL_OUTPUT.width
TIED_CELLS = 1e-3
"""The share of a map's patches whose neighbours may be so nearly tied that rounding picks another."""


class Graphs:
    """A folder's graphs, run as the SDK runs them."""

    def __init__(self, model: Ensemble, folder: Path) -> None:
        self.model = model
        self.graphs = {
            file: Graph(folder / file, "cpu", threads=1, fixed_shapes=False) for file in graph_sources(model)
        }
        self.weights = {WEIGHTS + name: array for name, array in load_file(folder / WEIGHTS_FILE).items()}

    @torch.no_grad()
    def difference(self, task: Tensors) -> float:
        """The largest difference between any answer of the graphs and the model's. Infinite where one is NaN."""
        inputs = {name: tensor.numpy() for name, tensor in task.items()} | self.weights
        gaps = []
        for file, source in graph_sources(self.model).items():
            expected, outputs = source.function(self.model, task), self.graphs[file].run(inputs)
            answers = [name for name in expected if not name.startswith((STATE, KEPT, "summaries"))]
            for name in answers:
                gap = np.abs(outputs[name].numpy() - expected[name].numpy())
                gaps.append(np.quantile(gap, 1 - TIED_CELLS) if name == "maps" else gap.max())
            task, inputs = task | expected, inputs | outputs
        return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max())


def check_graphs(model: Ensemble, folder: Path) -> float:
    """The largest difference over the shapes. Raises past the tolerance."""
    graphs = Graphs(model, folder)
    largest = 0.0
    for shots, targets in SHAPES:
        for seed in range(1, TRIES + 1):
            task = example_task(model, shots, targets, seed)
            if model.outputs.recall and len(shots) > 2:  # Its floors matter where a view is constant, as `level` is.
                task["support"][:, -CONSTANT_COLUMNS:] = task["target"][:, -CONSTANT_COLUMNS:] = 0
            if (difference := graphs.difference(task)) <= TOLERANCE:
                break
        else:
            shape = f"{len(task['support'])} support images, {task['labels'].shape[1]} classes and {targets} targets"
            raise ModelError(
                f"the graphs differ from PyTorch by {difference:.2g} for {shape}, so no bundle was written"
            )
        largest = max(largest, difference)
    return largest
