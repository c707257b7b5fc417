"""Layers that take their weights as an argument, so that an inner loop can replace them."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.parts.component import Layout, Shapes, Tensors

PixelScale = Literal["unit", "imagenet", "ink"]
"""RGB in [0, 1]; RGB standardised by ImageNet's statistics; or one channel, in which white paper is 0."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class Pixels(nn.Module):
    """uint8 [n, size, size, 3] to float [n, channels, size, size]."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, scale: PixelScale) -> None:
        super().__init__()
        mean, deviation = {
            "unit": ((0.0,), (1.0,)),
            "imagenet": (IMAGENET_MEAN, IMAGENET_DEVIATION),
            "ink": ((1.0,), (-1.0,)),
        }[scale]
        self.channels = 1 if scale == "ink" else 3
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor(deviation), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        values = (pixels.to(self.mean.dtype) - self.mean) / self.deviation
        if self.channels == 1:
            values = values.mean(-1, keepdim=True)
        return values.permute(0, 3, 1, 2)


class Transforms(nn.ParameterDict):
    """For each of these layers, a matrix that mixes its outputs. It starts as the identity."""

    def __init__(self, weights: Shapes) -> None:
        super().__init__([(layer, torch.eye(units)) for layer, units in layer_units(weights).items()])

    def after(self, layer: str, outputs: Tensor) -> Tensor:
        if layer not in self:
            return outputs
        # Under vmap, autocast lowers this product but not the next convolution.
        return (outputs.movedim(1, -1) @ self[layer].T).movedim(-1, 1).to(outputs.dtype)


def layer_of(weight_name: str) -> str:
    return weight_name.rpartition("_")[0]


def layer_units(weights: Shapes) -> dict[str, int]:
    """The number of outputs of each layer that `new_layer` made."""
    return {layer_of(name): shape[0] for name, shape in weights.items()}


def image_size(layout: Layout, network: str, smallest: int) -> int:
    """The side of the images, for a network that reads pixels."""
    if not layout.has_pixels:
        raise SettingsError(f'{network} reads pixels: remove [trunk], or set backbone.kind = "head"')
    if layout.input_shape[0] < smallest:
        raise SettingsError(f"{network} needs images of at least {smallest} px, not {layout.input_shape[0]}")
    return layout.input_shape[0]


def new_layer(name: str, *shape: int, bias: bool = True) -> Tensors:
    """A linear (outputs, inputs) or conv (outputs, inputs, k, k) layer: Xavier-uniform weights and a zero bias."""
    weight = {f"{name}_weight": nn.init.xavier_uniform_(torch.empty(shape))}
    return weight | {f"{name}_bias": torch.zeros(shape[0])} if bias else weight


def linear(weights: Tensors, name: str, rows: Tensor) -> Tensor:
    return functional.linear(rows, weights[f"{name}_weight"], weights[f"{name}_bias"])


def conv(weights: Tensors, name: str, maps: Tensor, stride: int = 1) -> Tensor:
    """Padded so that a stride of 1 keeps the size."""
    weight = weights[f"{name}_weight"]
    return functional.conv2d(maps, weight, weights.get(f"{name}_bias"), stride, padding=weight.shape[-1] // 2)


def channel_gate(weights: Tensors, name: str, maps: Tensor) -> Tensor:
    """Scale each channel by a sigmoid of all channels' averages."""
    return maps * linear(weights, name, maps.mean((2, 3))).sigmoid()[:, :, None, None]


def cosines(rows: Tensor, others: Tensor) -> Tensor:
    return functional.normalize(rows, dim=1) @ functional.normalize(others, dim=1).T
