"""Learn how `detail`'s patch features change when an image rotates: a ridge regression for each angle."""

import math
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from handful.bundle.manifest import EMBED_FILE
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful.images import decoder
from handful.inputs import read_support, read_targets
from handful_training.backbones.patch_head import PatchHeadConfig
from handful_training.backbones.patch_memory import unit
from handful_training.recipes.config import Config

SETS = (
    *("blood-cells", "clothing", "coffee-symptoms", "coins", "groceries", "monkeys", "pollen", "rice-grains"),
    *("snacks", "tf-flowers", "waste", "waste-close-up", "drawn-textures-1", "drawn-flaws-0"),
)
"""The training sets whose images are large, or show a surface."""
IMAGES_OF_EACH, PENALTY = 10, 5


def learned_rotations(config: Config, sets: Path) -> Tensor:
    """[rotations, width, width]. Each pair of rotated copies of an image is a sample for the angle between them."""
    assert config.trunk and isinstance(config.backbone, PatchHeadConfig)
    count, width, size, settings = (
        config.backbone.rotations,
        config.backbone.width,
        config.data.size,
        Settings.from_environment(),
    )
    squares, products = torch.zeros(2, count, width, width, dtype=torch.double)
    with tempfile.TemporaryDirectory() as folder:
        embedder = ImageEncoder(Path(folder), config.trunk.write(size, Path(folder, EMBED_FILE)), size, settings)
        for image in _images(sets, math.ceil(math.sqrt(2) * size), settings):
            rim = (image.width - size) // 2
            views = [image.rotate(360 * rotation / count, Image.Resampling.BICUBIC) for rotation in range(count)]
            views = [view.crop((rim, rim, rim + size, rim + size)) for view in views]
            rows = torch.tensor(embedder.embed(read_targets(views, settings)))
            grids = unit(rows[:, width:-1].unflatten(1, (math.isqrt(rows.shape[1] // width), -1, width)))
            for rotation in range(1, count):
                before, after = _same_places(grids, grids.roll(-rotation, 0), 2 * math.pi * rotation / count)
                squares[rotation] += before.T @ before
                products[rotation] += before.T @ after
    prior = PENALTY * torch.eye(width)
    return torch.linalg.solve(squares + prior, products + prior)


def _images(sets: Path, size: int, settings: Settings) -> Iterator[Image.Image]:
    for name in SETS:
        for source in random.Random(0).sample(read_support(sets / name, settings).sources, IMAGES_OF_EACH):
            yield Image.fromarray(decoder.decode(source, size, settings))


def _same_places(grids: Tensor, rotated: Tensor, angle: float) -> tuple[Tensor, Tensor]:
    """The patches of `grids` [n, rows, columns, width], and those of `rotated` at the same points."""
    cos, sin = math.cos(angle), math.sin(angle)
    places = functional.affine_grid(torch.tensor([[[cos, sin, 0], [-sin, cos, 0]]]), [1, 1, *grids.shape[1:3]], False)
    found = functional.grid_sample(
        rotated.permute(0, 3, 1, 2), places.expand(len(grids), -1, -1, -1), align_corners=False
    )
    is_inside = places[0].abs().amax(2) < 1
    after = unit(found.permute(0, 2, 3, 1)[:, is_inside])
    return grids[:, is_inside].flatten(0, 1), after.flatten(0, 1)
