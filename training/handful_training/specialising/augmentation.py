"""Random changes to training images, and the test of which changes leave a domain as it is."""

import math
from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handful_training.data.episodes import Rows
from handful_training.specialising.archive import Archive
from handful_training.specialising.network import IMAGES_AT_ONCE, SmallNetwork, as_images

TILT, ZOOM, STRETCH, SHIFT, LIGHT = 0.2, 0.18, 0.08, 0.12, 0.2
"""The most, in radians, logarithms of factors, and half frames."""
TESTED_IMAGES, TESTED_CLASSES, GRID, MOST_ESTRANGED = 400, 20, 3, 0.7


def _relit(images: Tensor) -> Tensor:
    contrast, brightness = (LIGHT * _uniform(images, 2, len(images), 1, 1, 1)).exp()
    mean = images.mean((1, 2, 3), keepdim=True)
    return (((images - mean) * contrast + mean) * brightness).clamp(0, 1)


CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "mirroring": lambda images: images.flip(3),
    "flipping": lambda images: images.flip(2),
    "half turns": lambda images: images.flip(2, 3),
    "quarter turns": lambda images: images.rot90(1, (2, 3)),
    "lighting": _relit,
}


def augmented(images: Tensor, changes: Collection[str]) -> Tensor:
    """Each of the `changes` befalls half of the images, and all move a little."""
    for name in changes:
        images = torch.where(_uniform(images, len(images), 1, 1, 1) > 0, CHANGES[name](images), images)
    count = len(images)
    angles = TILT * _uniform(images, count)
    turns = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(count, 2, 2)
    scales = (ZOOM * _uniform(images, count, 1, 1) + STRETCH * _uniform(images, count, 2, 1)).exp()
    moves = torch.cat([turns * scales, SHIFT * _uniform(images, count, 2, 1)], 2)
    grid = functional.affine_grid(moves, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


@torch.no_grad()
def harmless_changes(network: SmallNetwork, archive: Archive, rows: Rows) -> list[str]:
    """Each image is held out, and compared with its nearest classmate before and after a change.

    If changed images look like the others, the change takes half of them further away. A mirrored letter nearly always
    goes further.
    """
    rng = np.random.default_rng(0)
    classes = [each for each in archive.by_class(archive.distinct(rows)) if len(each) > 1]
    classes = [classes[number] for number in rng.permutation(len(classes))[:TESTED_CLASSES]]
    rows = np.concatenate([rng.permutation(each)[: TESTED_IMAGES // len(classes)] for each in classes])
    images, labels = as_images(archive.pixels[rows], network.mean.device), archive.labels[rows]
    classmates = torch.from_numpy((labels[:, None] == labels) & (rows[:, None] != rows)).to(images.device)

    def layouts(images: Tensor) -> Tensor:
        maps = (network.eval().quick_maps(batch)[1] for batch in images.split(IMAGES_AT_ONCE))
        return functional.normalize(torch.cat([functional.adaptive_avg_pool2d(each, GRID).flatten(1) for each in maps]))

    def nearest(changed: Tensor) -> Tensor:
        return (changed @ plain.T).where(classmates, -math.inf).amax(1)

    plain = layouts(images)
    estranged = {name: nearest(layouts(change(images))) < nearest(plain) for name, change in CHANGES.items()}
    return [name for name, further in estranged.items() if further.float().mean() <= MOST_ESTRANGED]


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return 2 * torch.rand(shape, device=like.device) - 1
