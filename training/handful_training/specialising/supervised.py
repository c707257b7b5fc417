"""Trains the small network as an ordinary classifier of the archive's classes."""

from collections.abc import Collection, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handful_training.data.episodes import Rows
from handful_training.specialising.archive import Archive
from handful_training.specialising.augmentation import augmented
from handful_training.specialising.network import WIDTH, SmallNetwork, as_images

BATCH, LEARNING_RATE, WEIGHT_DECAY, WARM_UP = 32, 6e-3, 0.05, 0.08
SHARPNESS, SMOOTHING = 10, 0.1


class CosineLoss(nn.Module):
    """The classifier serves training alone. The head takes its place in the bundle."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.norm, self.classes = nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, classes, bias=False)

    def batch(self, classes: list[Rows], rng: np.random.Generator) -> Rows:
        """Small classes get more than their share."""
        odds = np.sqrt([len(rows) for rows in classes])
        return np.array([rng.choice(classes[each]) for each in rng.choice(len(classes), BATCH, p=odds / odds.sum())])

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        cosines = functional.normalize(self.norm(features)) @ functional.normalize(self.classes.weight).T
        return functional.cross_entropy(SHARPNESS * cosines, labels, label_smoothing=SMOOTHING)


def train_network(
    network: SmallNetwork,
    loss: CosineLoss,
    archive: Archive,
    rows: Rows,
    changes: Collection[str],
    steps: Iterable[float],
) -> None:
    """One update for each of the `steps`, which say how much of this stage is done."""
    device, classes = network.mean.device, archive.by_class(rows)
    rng = np.random.default_rng(int(torch.randint(1 << 31, ())))
    optimizer = torch.optim.AdamW([*network.parameters(), *loss.parameters()], weight_decay=WEIGHT_DECAY, fused=True)
    for done in steps:
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, done / WARM_UP) * (1 - done)
        batch = loss.batch(classes, rng)
        _, maps = network.train().quick_maps(augmented(as_images(archive.pixels[batch], device), changes))
        optimizer.zero_grad()
        loss(maps.mean((2, 3)), torch.from_numpy(archive.labels[batch]).to(device)).backward()
        optimizer.step()
