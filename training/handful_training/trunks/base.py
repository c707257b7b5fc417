"""What the trunks share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from handful.bundle.manifest import Trunk
from handful.core.errors import ModelError
from handful.core.records import TrunkOutput
from handful.onnx.graph import Graph
from handful_training.messages import first_line
from handful_training.onnx_graph import export_module
from handful_training.parts.component import Section

TOLERANCE = 1e-4


class TrunkSection(Section):
    """It also has a `name`, for the model card."""

    precision: Literal["float32", "int8"] = "float32"

    @property
    def outputs(self) -> tuple[TrunkOutput, ...]:
        """Where they are known before the graph is written."""
        return ()

    @abstractmethod
    def write(self, size: int, path: Path) -> Trunk:
        """Write the graph from `pixels` uint8 [B, size, size, 3] to `features` float32 [B, D]."""


class Normalised(nn.Module):
    """A network for normalised float images, made to take the decoder's bytes."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: Callable[[Tensor], Tensor], mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("deviation", 255 * torch.tensor(deviation))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))


@torch.no_grad()
def write_with_weights(trunk: Normalised, name: str, size: int, path: Path) -> tuple[TrunkOutput]:
    """Export the trunk, and check it against PyTorch on another batch size. Returns its one output."""
    pixels = torch.randint(256, (3, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    try:
        expected = trunk.eval()(pixels[2:]).numpy()
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        fault = first_line(error)
        raise ModelError(
            f"the trunk {name} cannot take images of {size} px ({fault}): change data.size or the trunk"
        ) from error
    try:
        onnx.save(export_module(trunk, {"pixels": pixels[:2]}, ["features"], {"pixels": [0]}), path)
    except torch.onnx.OnnxExporterError as error:
        fault = first_line(error.__cause__ or error)
        raise ModelError(f"the trunk {name} cannot be exported to ONNX ({fault}): choose another") from error
    features = Graph(path, "cpu", threads=1, fixed_shapes=True).run({"pixels": pixels[2:].numpy()})["features"].numpy()
    if not np.linalg.norm(features - expected) <= TOLERANCE * np.linalg.norm(expected):
        raise ModelError(f"the trunk {name} gives other features in ONNX than in PyTorch: choose another")
    return (TrunkOutput(name="pooled", width=features.shape[1], in_vectors=True),)
