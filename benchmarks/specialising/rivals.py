"""What a specialised bundle is compared with: a fine-tuned ResNet-18, and itself without a part."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import handful
from benchmarks.piles.ablation import with_weights
from handful.heads.views import READER
from handful.inputs import read_targets
from handful_training.specialising.archive import read_archive, read_pixels
from handful_training.specialising.augmentation import harmless_changes
from handful_training.specialising.network import WIDTH, SmallNetwork
from handful_training.specialising.supervised import CosineLoss, train_network


def fine_tuned_labels(archive: Path, targets: list[Path], default: handful.Model, seconds: float) -> np.ndarray:
    """From the same small network and augmentations, trained on the whole archive, with its own classifier."""
    torch.manual_seed(0)
    pipeline, network = default.pipeline, SmallNetwork.pretrained(torch.device("cpu"))
    read = read_archive(archive, pipeline, 1 << 20)
    loss, every = CosineLoss(len(read.images.classes)), np.arange(len(read.labels))
    train_network(network, loss, read, every, harmless_changes(network, read, every), _shares_of(seconds))
    pixels = read_pixels(read_targets(targets, pipeline.settings), pipeline)
    means = network.describe(pixels).unflatten(1, (2, -1))[:, 0, -WIDTH:]
    scores = loss.eval().norm(means) @ functional.normalize(loss.classes.weight).T
    return np.array(list(read.images.classes))[scores.argmax(1)]


def reverted(bundle: Path, default: handful.Model, *, whitening: bool) -> handful.Model:
    """With the default model's whitening, or else with its gates and critic."""
    model, changed = handful.load(bundle, device="cpu"), {}
    for name, general in default.pipeline.head.host_weights.items():
        if (name.startswith(READER) and not name.endswith("embeddings")) == whitening:
            further = model.pipeline.head.host_weights[name][len(general) :]
            changed[name] = np.concatenate([general, further if whitening else 0 * further])
    return with_weights(model, changed)


def _shares_of(seconds: float) -> Iterator[float]:
    begun = time.monotonic()
    while (done := (time.monotonic() - begun) / seconds) < 1:
        yield done
