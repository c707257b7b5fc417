"""A record's network, read patch by patch, on tiles of the size that it was pretrained on.

Attention's cost grows with the square of an image's patches, so tiles are far cheaper than the whole frame. One more
tile holds the whole frame, shrunk, and tells each patch what lies around it.
"""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, cat, nn
from torch.nn import functional

from handful.bundle.manifest import Trunk
from handful.bundle.trunk import weight_prefix
from handful.core.errors import SettingsError
from handful.core.records import TrunkOutput
from handful_training.parts.folding import folded
from handful_training.trunks.base import TrunkSection
from handful_training.trunks.records import RECORDS
from handful_training.trunks.transformer import Weights, part
from handful_training.trunks.view_networks import Views
from handful_training.trunks.views import Repository, write_weightless

PLAIN_SHARE, PLAIN_WEIGHT = 0.02, 0.1
"""A patch is plain if its texture is under this share of its image's mean. Its weight then falls to as low as this."""
LEVELS_A_UNIT, MIN_TEXTURE = 4, 1e-4
"""These keep the texture measure within the range of a GPU's half precision."""


class PatchesConfig(TrunkSection):
    kind: Literal["patches"] = "patches"
    name: Repository
    tile: PositiveInt = 224
    blocks: tuple[PositiveInt, ...] = (6, 8)
    """The blocks whose normalised tokens are added up. Later blocks tell objects apart, and overlook a flaw in one."""
    frame_weight: NonNegativeFloat = 0.5
    """The weight of the shrunk frame's patches, where the tiles' have 1."""

    def write(self, size: int, path: Path) -> Trunk:
        record = RECORDS[self.name]
        if size % self.tile or self.tile % record.network.patch:
            raise SettingsError(f"data.size must be a multiple of trunk.tile, and that of {record.network.patch}")
        write_weightless(Patches(self, size), [record], size, path, free_axes=3)
        width, grid = record.network.width, size // record.network.patch
        outputs = (
            TrunkOutput(name="mean", width=width, in_vectors=True),
            TrunkOutput(name="patches", width=grid**2 * width),
            TrunkOutput(name="fold", width=1),
        )
        return Trunk(source=record.source, precision=self.precision, outputs=outputs, long_frames=True)


class Patches(nn.Module):
    """uint8 pixels [B, height, width, 3] -> the patches' mean, the folded square's patches row by row, and the fold.

    A patch's squared length says how much it should count.
    """

    def __init__(self, config: PatchesConfig, size: int) -> None:
        super().__init__()
        self.config, self.across = config, size // config.tile
        self.of_tile = Views(RECORDS[config.name], config.tile)

    def forward(self, pixels: Tensor, weights: Weights) -> Tensor:
        network, across, tile, grid = self.of_tile.network, self.across, self.config.tile, self.of_tile.grid
        weights = part(weights, weight_prefix(0) + network.prefix)
        pixels, fold = folded(pixels, across * tile)
        tiles = pixels.reshape(-1, across, tile, across, tile * 3).transpose(2, 3).reshape(-1, across**2, tile, tile, 3)
        frame = functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), across).permute(0, 2, 3, 1)
        tokens = self.of_tile.first_tokens(cat([tiles.float(), frame[:, None]], 1).flatten(0, 1), weights)
        directions = []
        for block in range(max(self.config.blocks)):
            tokens = network.block(tokens, weights, block)
            if block + 1 in self.config.blocks:
                directions.append(functional.normalize(network.final_norm(tokens, weights)[:, -(grid**2) :], dim=2))
        grids = sum(directions[1:], directions[0]).reshape(-1, across**2 + 1, grid, grid, network.width)
        fine = grids[:, :-1].reshape(-1, across, across, grid, grid * network.width).transpose(2, 3)
        coarse = functional.interpolate(grids[:, -1].permute(0, 3, 1, 2), scale_factor=across, mode="bilinear")
        patches = fine.reshape(-1, (across * grid) ** 2, network.width)
        patches = functional.normalize(patches + self.config.frame_weight * coarse.flatten(2).mT, dim=2)
        lengths = _texture_weight(frame.permute(0, 3, 1, 2), network.patch // across).sqrt()
        return cat([patches.mean(1), (patches * lengths[..., None]).flatten(1), fold], 1)


def _texture_weight(image: Tensor, patch: int) -> Tensor:
    """[B, patches]: near 1, but far less for a patch that is plain beside the rest of its image."""
    image = image / LEVELS_A_UNIT
    smooth = functional.interpolate(functional.avg_pool2d(image, patch), scale_factor=patch, mode="bilinear")
    texture = functional.avg_pool2d((image - smooth).square().mean(1, keepdim=True), patch).flatten(1)
    plain = PLAIN_SHARE * texture.mean(1, keepdim=True) + MIN_TEXTURE
    return (texture + PLAIN_WEIGHT * plain) / (texture + plain)
