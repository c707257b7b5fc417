"""Train the small network as a classifier and on tasks, for as many updates, and score its features alone.

python -m benchmarks.specialising.losses WORK [--updates N]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import handful
from benchmarks.accuracy_report import shown_mean
from benchmarks.piles.scoring import accuracy, scores, through
from benchmarks.specialising.sets import DIVISIONS, divided
from handful.inputs import read_support
from handful_training.data.episodes import WAYS, Mix, Rows, choose, episodes
from handful_training.export.card import markdown_table
from handful_training.specialising.archive import read_archive, read_pixels
from handful_training.specialising.augmentation import harmless_changes
from handful_training.specialising.network import SmallNetwork
from handful_training.specialising.supervised import BATCH, SHARPNESS, CosineLoss, train_network

TRAINING_WAYS, TASKS = 4, 100


class PrototypeLoss(CosineLoss):
    """Episodic training: each batch is a task, and each image is classified by the class means of the others."""

    def batch(self, classes: list[Rows], rng: np.random.Generator) -> Rows:
        chosen = choose(classes, min(TRAINING_WAYS, len(classes)), rng)
        return np.concatenate([rng.choice(rows, BATCH // len(chosen)) for rows in chosen])

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        points, labels = functional.normalize(self.norm(features)), labels.unique(return_inverse=True)[1]
        members = functional.one_hot(labels).float()
        prototypes = functional.normalize(members.T @ points - members[..., None] * points[:, None], dim=2)
        return functional.cross_entropy(SHARPNESS * (prototypes * points[:, None]).sum(2), labels)


def accuracies(network: SmallNetwork, folder: Path, default: handful.Model) -> np.ndarray:
    """[1, tasks], from one example a class."""
    images = read_support(folder, default.pipeline.settings)
    pixels = read_pixels(images.sources, default.pipeline)
    features = handful.Features.from_array(dict(zip("ab", network.describe(pixels).chunk(2, 1), strict=True)))
    classes = [np.flatnonzero(np.equal(images.class_numbers, number)) for number in range(len(images.classes))]
    tasks = episodes(classes, 1, Mix.SKEWED, ways=min(WAYS, len(classes)), count=TASKS)
    return scores(through(default), [[(features, task) for task in tasks]], accuracy)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--updates", type=int, default=200)
    options, default, rows = parser.parse_args(), handful.load(device="cpu", cache=True), []

    for name in (name for name, division in DIVISIONS.items() if division.role == "validation"):
        folder, networks = divided(name, options.work), []
        archive = read_archive(folder / "archive", default.pipeline, 1 << 20)
        every, steps = np.arange(len(archive.labels)), np.arange(options.updates) / options.updates
        for loss in (CosineLoss, PrototypeLoss):
            torch.manual_seed(0)
            networks.append(network := SmallNetwork.pretrained(torch.device("cpu")))
            changes = harmless_changes(network, archive, every)
            train_network(network, loss(len(archive.images.classes)), archive, every, changes, steps)
        for part in ("held-out", "new"):
            first, second = (accuracies(network, folder / part, default) for network in networks)
            rows.append([name, part, shown_mean(first), shown_mean(second), shown_mean(first - second, "+")])
    print(markdown_table(["Set", "Images", "Supervised", "Episodic", "Difference"], rows))


if __name__ == "__main__":
    main()
