"""DINOv2-S (Oquab et al. 2023), read at several depths and pooled in several ways.

No one summary suits every domain: the last class token tells breeds apart, the middle of the frame tells blood cells
apart, and early blocks keep the colour and grain that later ones drop. The trunk offers them all as views, and the
model learns which to trust in each task.
"""

from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from handful.bundle.manifest import TrunkSource
from handful.bundle.trunk import WEIGHT_PREFIX, fetch_weights
from handful_training.export.onnx_graph import export

SOURCE = TrunkSource(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    filename="model.safetensors",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    licence="Apache-2.0",
)
PATCH, WIDTH, HEADS, BLOCKS, PRETRAINED_GRID = 14, 384, 6, 12, 37

WINDOWS = {  # Gaussian windows as (x, y, standard deviation), in frame widths from the centre
    "centre": (0.0, 0.0, 0.2),
    "core": (0.0, 0.0, 0.11),
    "upper left": (-0.13, -0.13, 0.1),
    "upper right": (0.13, -0.13, 0.1),
    "lower left": (-0.13, 0.13, 0.1),
    "lower right": (0.13, 0.13, 0.1),
}
VIEWS = {  # the poolings taken after each block
    3: ("mean", "centre"),
    6: ("mean", "spread", "centre", "core"),
    9: ("mean", "spread", "centre", "upper left", "upper right", "lower left", "lower right"),
    12: ("class", "mean", "max", "centre", "core"),
}

Weights = dict[str, Tensor]


class Dinov2Views(nn.Module):
    """uint8 pixels [B, size, size, 3] -> features [B, views * 384]. The hub's weights are an argument."""

    def __init__(self, size: int) -> None:
        super().__init__()
        grid = size // PATCH
        # Bicubic resizing is linear, so one matrix resizes the position embeddings along either axis.
        identity = torch.eye(PRETRAINED_GRID)[None, None]
        self.resize = F.interpolate(identity, (grid, PRETRAINED_GRID), mode="bicubic")[0, 0]
        self.mean = 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.deviation = 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
        place = (torch.arange(grid) + 0.5) / grid - 0.5
        self.windows = {
            name: (-((place[None] - x) ** 2 + (place[:, None] - y) ** 2) / (2 * width**2)).flatten().softmax(0)[None]
            for name, (x, y, width) in WINDOWS.items()
        }

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        tokens = self.embed(pixels, _part(weights, "embeddings."))
        views = []
        for block in range(BLOCKS):
            tokens = _block(tokens, _part(weights, f"encoder.layer.{block}."))
            if poolings := VIEWS.get(block + 1):
                normal = _norm(tokens, weights, "layernorm")
                views += [self.pool(normal, pooling) for pooling in poolings]
        return torch.cat(views, 1)

    def embed(self, pixels: Tensor, weights: Weights) -> Tensor:
        image = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        projection = _part(weights, "patch_embeddings.projection.")
        patches = F.conv2d(image, projection["weight"], projection["bias"], PATCH).flatten(2).transpose(1, 2)
        places = weights["position_embeddings"][0]
        square = places[1:].T.reshape(WIDTH, PRETRAINED_GRID, PRETRAINED_GRID)
        resized = (self.resize @ square @ self.resize.T).flatten(1).T
        return F.pad(patches, (0, 0, 1, 0)) + torch.cat([places[:1] + weights["cls_token"][0], resized])

    def pool(self, tokens: Tensor, pooling: str) -> Tensor:
        patches = tokens[:, 1:]
        match pooling:
            case "class":
                return tokens[:, 0]
            case "mean":
                return patches.mean(1)
            case "max":
                return patches.amax(1)
            case "spread":
                return (patches - patches.mean(1, keepdim=True)).square().mean(1).sqrt()
            case _:
                return torch.bmm(self.windows[pooling].expand(patches.shape[0], 1, -1), patches)[:, 0]


def _part(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _norm(tokens: Tensor, weights: Weights, name: str) -> Tensor:
    return F.layer_norm(tokens, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)


def _block(tokens: Tensor, weights: Weights) -> Tensor:
    def linear(inputs: Tensor, name: str, scale: Tensor | None = None) -> Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        # Scaling the weights, not the output, costs nothing once the graph's constants are folded.
        return (
            F.linear(inputs, weight, bias) if scale is None else F.linear(inputs, weight * scale[:, None], bias * scale)
        )

    normal = _norm(tokens, weights, "norm1")
    query, key, value = (
        linear(normal, f"attention.attention.{name}").unflatten(2, (HEADS, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    attention = (query @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5).softmax(-1)
    attended = (attention @ value).transpose(1, 2).flatten(2)
    tokens = tokens + linear(attended, "attention.output.dense", weights["layer_scale1.lambda1"])
    hidden = F.gelu(linear(_norm(tokens, weights, "norm2"), "mlp.fc1"))
    return tokens + linear(hidden, "mlp.fc2", weights["layer_scale2.lambda1"])


def write_graph(size: int, path: Path) -> TrunkSource:
    """Write the weightless `embed` graph, whose further inputs are named after the hub's tensors."""
    weights = load_file(fetch_weights(SOURCE))
    del weights["embeddings.mask_token"]
    graph = export(
        Dinov2Views(size),
        kwargs={"pixels": torch.zeros(2, size, size, 3, dtype=torch.uint8), "weights": weights},
        input_names=["pixels", *(WEIGHT_PREFIX + name for name in weights)],
        output_names=["features"],
        dynamic_shapes={"pixels": {0: torch.export.Dim.DYNAMIC}, "weights": dict.fromkeys(weights)},
        opset_version=20,
    )
    onnx.save(graph, path)
    return SOURCE
