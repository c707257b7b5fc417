"""The networks with which modulators read the support."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful_training.backbones.layers import Pixels
from handful_training.backbones.norm import BatchNorm, NormConfig
from handful_training.modulators.base import ModulatorSection
from handful_training.parts.component import Layout

EmbedderKind = Literal["resnet", "shallow", "strided"]
Norm = Literal["support", "image"]

RESNET_WIDTHS = (16, 16, 16, 32, 32, 64, 64)
STRIDED_WIDTHS = (3, 32, 64, 128, 256)
SHALLOW_FILTERS, SHALLOW_KERNEL, SHALLOW_HIDDEN = 32, 5, 384
RESPONSE_CHANNELS, RESPONSE_WEIGHT, RESPONSE_POWER = 9, 0.001, 0.75


class EmbedderSection(ModulatorSection):
    embedder: EmbedderKind
    norm: Norm = "support"
    """What the layers are normalised over.

    "support" is the authors' choice: batch norm, or nothing in the shallow embedder, whose units then die. Batch norm
    takes from the support what its images have in common, which is the very thing that an encoding should hold.
    """


def build_embedder(config: EmbedderSection, layout: Layout, size: int) -> nn.Module:
    """Inputs [n, ...] to embeddings [n, size]. A frozen trunk has done the convolutions, whatever the config."""
    if not layout.has_pixels:
        return nn.Sequential(nn.LayerNorm(layout.input_shape[0]), nn.Linear(layout.input_shape[0], size))
    build = {"resnet": _resnet, "shallow": _shallow, "strided": _strided}[config.embedder]
    return nn.Sequential(Pixels("unit"), *build(layout.input_shape[0], size, config.norm))


class ResidualBlock(nn.Module):
    """Pre-activation. A block that widens also halves, and its shortcut is pooled and padded with zero channels."""

    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.added = outputs - inputs
        self.residual = nn.Sequential(
            *_activate(inputs, norm),
            nn.Conv2d(inputs, outputs, 3, stride=2 if self.added else 1, padding=1, bias=False),
            *_activate(outputs, norm),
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
    """Local response normalisation across channels, as a 1x1 conv: torch's own needs 3-d pooling."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        near = (torch.arange(channels)[:, None] - torch.arange(channels)).abs() <= RESPONSE_CHANNELS // 2
        self.register_buffer("window", RESPONSE_WEIGHT / RESPONSE_CHANNELS * near[:, :, None, None], persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * (1 + functional.conv2d(maps * maps, self.window)) ** -RESPONSE_POWER


class ImageNorm(nn.Module):
    """Gives all of one image's values a mean of 0 and a variance of 1, so some always pass the next ReLU."""

    def forward(self, values: Tensor) -> Tensor:
        return functional.layer_norm(values, values.shape[1:])


def _activate(channels: int, norm: Norm) -> list[nn.Module]:
    return [BatchNorm(channels, NormConfig()) if norm == "support" else ImageNorm(), nn.ReLU()]


def _rectify(norm: Norm) -> nn.Module:
    """Where the authors do not normalise."""
    return nn.ReLU() if norm == "support" else nn.Sequential(ImageNorm(), nn.ReLU())


def _resnet(side: int, size: int, norm: Norm) -> list[nn.Module]:
    """CAML's 14-layer ResNet."""
    first, last = RESNET_WIDTHS[0], RESNET_WIDTHS[-1]
    blocks = [ResidualBlock(inputs, outputs, norm) for inputs, outputs in pairwise(RESNET_WIDTHS)]
    stem = [nn.Conv2d(3, first, 3, padding=1, bias=False), *_activate(first, norm)]
    return [*stem, *blocks, *_activate(last, norm), GlobalAverage(), nn.Linear(last, size)]


def _shallow(side: int, size: int, norm: Norm) -> list[nn.Module]:
    """The CNN of HSML and ARML."""
    layers: list[nn.Module] = []
    for inputs in (3, SHALLOW_FILTERS):
        layers += [nn.Conv2d(inputs, SHALLOW_FILTERS, SHALLOW_KERNEL, padding=SHALLOW_KERNEL // 2), _rectify(norm)]
        layers += [nn.MaxPool2d(3, 2, padding=1), ResponseNorm(SHALLOW_FILTERS)]
        side = (side + 1) // 2
    layers += [nn.Flatten(), nn.Linear(SHALLOW_FILTERS * side**2, SHALLOW_HIDDEN), _rectify(norm)]
    return [*layers, nn.Linear(SHALLOW_HIDDEN, size), _rectify(norm)]


def _strided(side: int, size: int, norm: Norm) -> list[nn.Module]:
    """MuMo-MAML's encoder."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(STRIDED_WIDTHS):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), *_activate(outputs, norm)]
    return [*layers, GlobalAverage(), nn.Linear(STRIDED_WIDTHS[-1], size), _rectify(norm)]
