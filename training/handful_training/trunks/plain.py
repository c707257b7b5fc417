"""Two things that a pretrained network hides: an image's plain colours, and a deep image's absolute level."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.records import COLOUR_BINS, LEVEL_OUTPUT

CELL, CENTRE_WIDTH = 4, 0.17
"""The side of the cells that the histograms count, and the central window's standard deviation in frame widths."""
MIN_SHARE = 1e-6


class Plain(nn.Module):
    """uint8 pixels [B, size, size, 3] -> `PLAIN_OUTPUTS`. Bytes have no level, so the SDK writes a deep image's in."""

    def __init__(self, size: int) -> None:
        super().__init__()
        place = (torch.arange(size // CELL) + 0.5) / (size // CELL) - 0.5
        centre = (-(place[None] ** 2 + place[:, None] ** 2) / (2 * CENTRE_WIDTH**2)).flatten().softmax(0)
        self.windows = torch.stack([torch.full_like(centre, 1 / len(centre)), centre])
        self.bins = torch.arange(COLOUR_BINS, dtype=torch.float32)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), CELL).flatten(2) * ((COLOUR_BINS - 1) / 255)
        # A value is shared between its two nearest bins, so the histogram changes smoothly with it.
        red, green, blue = (1 - (cells[:, :, None] - self.bins[:, None]).abs()).clamp(min=0).unbind(1)
        rows = (self.windows[:, None] * red[:, None]).flatten(1, 2)
        histograms = torch.bmm(rows, (green[:, :, None] * blue[:, None]).flatten(1, 2).mT).flatten(1)
        # Between square roots, the plain distance is Hellinger's.
        return functional.pad((histograms + MIN_SHARE).sqrt(), (0, LEVEL_OUTPUT.width))
