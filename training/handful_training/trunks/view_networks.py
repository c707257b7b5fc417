"""The modules that turn pixels into views, as functions of the hub's tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from handful.bundle.trunk import weight_prefix
from handful_training.trunks.merging import Tokens, corrected, merged
from handful_training.trunks.plain import Plain
from handful_training.trunks.records import TrunkRecord
from handful_training.trunks.transformer import Weights, part

LEARNED = "learned."
"""Among a network's weights, the prefix of those that merging adds."""
MOST_LEFT = 0.75
"""Of the patches. It binds only on tiny images."""
WINDOWS = {  # Gaussian windows as (x, y, standard deviation), in frame widths from the centre
    "mean": (0.0, 0.0, math.inf),
    "spread": (0.0, 0.0, math.inf),
    "centre": (0.0, 0.0, 0.2),
    "core": (0.0, 0.0, 0.11),
    "upper_left": (-0.13, -0.13, 0.1),
    "upper_right": (0.13, -0.13, 0.1),
    "lower_left": (-0.13, 0.13, 0.1),
    "lower_right": (0.13, 0.13, 0.1),
}


class Views(nn.Module):
    """uint8 pixels [B, size, size, 3] -> the record's outputs, side by side. The hub's weights are an argument."""

    def __init__(self, record: TrunkRecord, size: int, merging: bool = False) -> None:
        super().__init__()
        self.network, self.views = record.network, record.views
        self.grid = size // self.network.patch
        self.resize = self.network.resize_matrix(self.grid)
        self.mean, self.deviation = (255 * torch.tensor(each).view(3, 1, 1) for each in (record.mean, record.deviation))
        place = (torch.arange(self.grid) + 0.5) / self.grid - 0.5
        self.windows = {
            name: (-((place[None] - x) ** 2 + (place[:, None] - y) ** 2) / (2 * width**2)).flatten().softmax(0)[None]
            for name, (x, y, width) in WINDOWS.items()
        }
        most = max(2, round(MOST_LEFT * self.grid**2))
        self.left = {block: min(most, round(each * self.grid)) for block, each in record.merges.items() if merging}

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        learned = {name: values.float() for name, values in part(weights, LEARNED).items()}
        weights = corrected(part(weights, self.network.prefix), learned)
        _, views = self.through(Tokens(self.first_tokens(pixels, weights)), weights, learned, range(max(self.views)))
        return views * learned["scale"] + learned["shift"] if learned else views

    def first_tokens(self, pixels: Tensor, weights: Weights) -> Tensor:
        image = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        return self.network.embed(image, weights, self.resize)

    def through(self, tokens: Tokens, weights: Weights, learned: Weights, blocks: range) -> tuple[Tokens, Tensor]:
        """The tokens after these blocks, and the views on the way."""
        views = []
        for block in blocks:
            if left := self.left.get(block):
                gain = self.network.first_gain(weights, block)
                tokens = merged(tokens, left, gain, part(learned, f"importance.{block}."))
            tokens = tokens._replace(values=self.network.block(tokens.values, weights, block, tokens.log_sizes))
            if poolings := self.views.get(block + 1):
                normalised = tokens._replace(values=self.network.final_norm(tokens.values, weights))
                views += [self.pooled_view(normalised, weights, pooling) for pooling in poolings]
        return tokens, torch.cat(views, 1)

    def pooled_view(self, tokens: Tokens, weights: Weights, pooling: str) -> Tensor:
        if pooling == "class":
            return self.network.image_embedding(tokens.values, weights, tokens.log_sizes)
        first = self.network.class_tokens
        patches = tokens.values[:, first:]
        if pooling == "max":
            return patches.amax(1)
        shares = self.windows[pooling].expand(patches.shape[0], 1, -1)
        if tokens.members is not None:
            shares = torch.bmm(shares, tokens.members[:, first:, first:])
        mean = torch.bmm(shares, patches)
        return (torch.bmm(shares, (patches - mean).square()).sqrt() if pooling == "spread" else mean)[:, 0]


class JoinedViews(nn.Module):
    def __init__(self, networks: Sequence[Views], size: int, plain: bool = False) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.plain = Plain(size) if plain else None

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        views = [each(pixels, part(weights, weight_prefix(n))) for n, each in enumerate(self.networks)]
        return torch.cat([*views, self.plain(pixels)] if self.plain else views, 1)
