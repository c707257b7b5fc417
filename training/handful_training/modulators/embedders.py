"""The networks with which modulators read the support. Their batch norm always uses the support's statistics."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful_training.backbones.layers import Pixels
from handful_training.backbones.norm import BatchNorm, NormConfig
from handful_training.parts.component import Layout

EmbedderKind = Literal["resnet", "shallow", "strided"]


def build_embedder(kind: EmbedderKind, layout: Layout, size: int) -> nn.Module:
    """Inputs [n, ...] to embeddings [n, size]. A frozen trunk has done the convolutions, whatever the `kind`."""
    if not layout.has_pixels:
        return nn.Sequential(nn.LayerNorm(layout.input_shape[0]), nn.Linear(layout.input_shape[0], size))
    layers = {"resnet": _resnet, "shallow": _shallow, "strided": _strided}[kind](layout.input_shape[0], size)
    return nn.Sequential(Pixels("unit"), *layers)


class ResidualBlock(nn.Module):
    """Pre-activation. A block that widens also halves, and its shortcut is pooled and padded with zero channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added = outputs - inputs
        self.residual = nn.Sequential(
            *_activate(inputs),
            nn.Conv2d(inputs, outputs, 3, stride=2 if self.added else 1, padding=1, bias=False),
            *_activate(outputs),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = maps
        if self.added:
            shortcut = functional.pad(functional.avg_pool2d(maps, 2, ceil_mode=True), (0, 0, 0, 0, 0, self.added))
        return shortcut + self.residual(maps)


class GlobalAverage(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3))


class ResponseNorm(nn.Module):
    """Local response normalisation across nine channels, as a 1x1 conv: torch's own needs 3-d pooling."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        near = (torch.arange(channels)[:, None] - torch.arange(channels)).abs() <= 4
        self.register_buffer("window", 0.001 / 9 * near[:, :, None, None], persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * (1 + functional.conv2d(maps * maps, self.window)) ** -0.75


def _activate(channels: int) -> list[nn.Module]:
    return [BatchNorm(channels, NormConfig()), nn.ReLU()]


def _resnet(side: int, size: int) -> list[nn.Module]:
    """CAML's 14-layer ResNet."""
    blocks = [ResidualBlock(*widths) for widths in ((16, 16), (16, 16), (16, 32), (32, 32), (32, 64), (64, 64))]
    stem = [nn.Conv2d(3, 16, 3, padding=1, bias=False), *_activate(16)]
    return [*stem, *blocks, *_activate(64), GlobalAverage(), nn.Linear(64, size)]


def _shallow(side: int, size: int) -> list[nn.Module]:
    """The CNN of HSML and ARML."""
    layers: list[nn.Module] = []
    for inputs in (3, 32):
        layers += [nn.Conv2d(inputs, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2, padding=1), ResponseNorm(32)]
        side = (side + 1) // 2
    return [*layers, nn.Flatten(), nn.Linear(32 * side**2, 384), nn.ReLU(), nn.Linear(384, size), nn.ReLU()]


def _strided(side: int, size: int) -> list[nn.Module]:
    """MuMo-MAML's encoder."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128), (128, 256)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), *_activate(outputs)]
    return [*layers, GlobalAverage(), nn.Linear(256, size), nn.ReLU()]
