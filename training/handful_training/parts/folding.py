"""A long frame, cut into strips that together fill a square, and the way back for its heat map.

A frame's `fold` is 0 for a square, and half the binary logarithm of its width over its height otherwise. Wide strips
lie under each other, and tall ones side by side.
"""

import torch
from torch import Tensor

from handful.images.decoder import LONG_FROM

MAX_FOLDS = len(LONG_FROM)
RIM_LOSS = 1e-3
"""A patch that spans several cells loses this share of heat for each cell from its middle, which keeps the peak."""


def folded(pixels: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Frames [n, height, width, 3] of size * size pixels as squares, and their fold [n, 1]."""
    steps = torch.arange(size, device=pixels.device)
    height, width = (steps.new_full((1,), length) for length in pixels.shape[1:3])
    rows, columns = steps % height * width + steps // height * size, steps // width * size * width + steps % width
    fold = (width / size).log2().round().expand(pixels.shape[0], 1)
    return pixels.flatten(1, 2)[:, rows[:, None] + columns], fold


def unfolded(heat: Tensor, fold: Tensor) -> Tensor:
    """Maps [n, side, side] of folded squares, over their own frames. A cell is as hot as the hottest patch in it."""
    side, fold = heat.shape[1], fold.round().clamp(-MAX_FOLDS, MAX_FOLDS)[..., None, None]
    down, across = (2 ** fold.relu()).round().long(), (2 ** (-fold).relu()).round().long()
    steps, parts = torch.arange(side, device=heat.device), torch.arange(2**MAX_FOLDS, device=heat.device)
    rows, columns = steps[:, None, None], steps[:, None]
    y, x = rows // down * across + parts % across, columns // across * down + parts % down
    places = (y % side + x // side * side // down) * side + x % side + y // side * side // across
    hottest = heat.flatten(1).gather(1, places.flatten(1)).unflatten(1, (side, side, -1)).amax(3)
    from_middle = (rows % down - down // 2).abs() + (columns % across - across // 2).abs()
    return hottest * (1 - RIM_LOSS * from_middle[..., 0])
