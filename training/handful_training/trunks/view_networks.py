"""The modules that turn pixels into views, as functions of the hub's tensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from handful.bundle.trunk import weight_prefix
from handful_training.trunks.dinov2 import BLOCKS, Dinov2
from handful_training.trunks.merging import SHARES_LEFT, Tokens, corrected, merged
from handful_training.trunks.plain import Plain
from handful_training.trunks.records import DINOV2_SMALL, TrunkRecord
from handful_training.trunks.transformer import Weights, part

LEARNED = "learned."
"""Among a network's weights, the prefix of those that merging adds."""
WINDOWS = {  # Gaussian windows as (x, y, standard deviation), in frame widths from the centre
    "centre": (0.0, 0.0, 0.2),
    "core": (0.0, 0.0, 0.11),
    "upper_left": (-0.13, -0.13, 0.1),
    "upper_right": (0.13, -0.13, 0.1),
    "lower_left": (-0.13, 0.13, 0.1),
    "lower_right": (0.13, 0.13, 0.1),
}


class Views(nn.Module):
    """uint8 pixels [B, size, size, 3] -> the record's outputs, side by side. The hub's weights are an argument."""

    def __init__(self, record: TrunkRecord, size: int) -> None:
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

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        weights = part(weights, self.network.prefix)
        tokens, views = self.first_tokens(pixels, weights), []
        for block in range(max(self.views)):
            tokens = self.network.block(tokens, weights, block)
            if poolings := self.views.get(block + 1):
                normalised = self.network.final_norm(tokens, weights)
                views += [self.pooled_view(normalised, weights, pooling) for pooling in poolings]
        return torch.cat(views, 1)

    def first_tokens(self, pixels: Tensor, weights: Weights) -> Tensor:
        image = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        return self.network.embed(image, weights, self.resize)

    def pooled_view(self, tokens: Tensor, weights: Weights, pooling: str) -> Tensor:
        patches = tokens[:, -(self.grid**2) :]
        match pooling:
            case "class":
                return self.network.image_embedding(tokens, weights)
            case "mean":
                return patches.mean(1)
            case "max":
                return patches.amax(1)
            case "spread":
                return (patches - patches.mean(1, keepdim=True)).square().mean(1).sqrt()
            case _:
                return torch.bmm(self.windows[pooling].expand(patches.shape[0], 1, -1), patches)[:, 0]


class MergingViews(Views):
    """DINOv2-S's, from fewer tokens."""

    network: Dinov2

    def __init__(self, size: int, shares: Mapping[int, float] = SHARES_LEFT) -> None:
        super().__init__(DINOV2_SMALL, size)
        self.left = {block: max(2, round(share * self.grid**2)) for block, share in shares.items()}
        self.windows["whole"] = torch.full((1, self.grid**2), self.grid**-2)

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        learned = {name: values.float() for name, values in part(weights, LEARNED).items()}
        weights = corrected(weights, learned)
        _, views = self.through(Tokens(self.first_tokens(pixels, weights)), weights, learned, range(max(self.views)))
        return views * learned["scale"] + learned["shift"]

    def through(self, tokens: Tokens, weights: Weights, learned: Weights, blocks: range) -> tuple[Tokens, Tensor]:
        """The tokens after these blocks, and the views on the way."""
        views = []
        for block in blocks:
            if left := self.left.get(block):
                gain = weights[f"{BLOCKS}{block}.norm1.weight"]
                tokens = merged(tokens, left, gain, part(learned, f"importance.{block}."))
            tokens = tokens._replace(values=self.network.block(tokens.values, weights, block, tokens.log_sizes))
            if poolings := self.views.get(block + 1):
                normalised = self.network.final_norm(tokens.values, weights)
                views += [self.merged_view(normalised, tokens.members, weights, pooling) for pooling in poolings]
        return tokens, torch.cat(views, 1)

    def merged_view(self, tokens: Tensor, members: Tensor | None, weights: Weights, pooling: str) -> Tensor:
        if members is None or pooling == "class":
            return self.pooled_view(tokens, weights, pooling)
        if pooling == "max":
            return tokens[:, 1:].amax(1)
        window = self.windows.get(pooling, self.windows["whole"])
        shares = torch.bmm(window.expand(tokens.shape[0], 1, -1), members[:, 1:])
        mean = torch.bmm(shares, tokens)
        return (torch.bmm(shares, (tokens - mean).square()).sqrt() if pooling == "spread" else mean)[:, 0]


class JoinedViews(nn.Module):
    def __init__(self, networks: Sequence[Views], size: int, plain: bool = False) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.plain = Plain(size) if plain else None

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        views = [each(pixels, part(weights, weight_prefix(n))) for n, each in enumerate(self.networks)]
        return torch.cat([*views, self.plain(pixels)] if self.plain else views, 1)
