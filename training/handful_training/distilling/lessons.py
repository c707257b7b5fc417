"""What the whole trunk makes of a sample of images, for the merging one to copy."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.terminal import progress_bar
from handful.images.decoder import decode
from handful.inputs import Source
from handful_training.data.sets import find_sets
from handful_training.similarity.points import ViewReader
from handful_training.trunks.merging import Tokens
from handful_training.trunks.transformer import Weights
from handful_training.trunks.view_networks import Views

CLASSES, IMAGES = 8, 4
"""From each set, and from each class."""
Sets = list[list[list[Source]]]


class Lessons(NamedTuple):
    tokens: Tensor
    """[images, n, width] in half precision, before the first merge."""
    views: Tensor
    """[images, columns], of the blocks after it."""
    reader: ViewReader
    """Whitens them as a head would. Nothing else uses the labels."""
    spreads: Tensor
    """[images, views]: the variance within each image's set, against which its errors count."""


def sample_classes(data: Path) -> Sets:
    rng, sets = np.random.default_rng(0), []
    for found in find_sets(data):
        classes = [sources for sources in found.classes.values() if len(sources) > 1]
        chosen = [classes[number] for number in rng.permutation(len(classes))[:CLASSES]]
        count = CLASSES * IMAGES // max(1, len(chosen))
        sets.append([[each[number] for number in rng.permutation(len(each))[:count]] for each in chosen])
    if not any(sets):
        raise TaskError(f"{data} has no class of two images or more: give sets of class folders")
    return [classes for classes in sets if classes]


@torch.no_grad()
def lessons_from(whole: Views, weights: Weights, size: int, first_merge: int, sets: Sets) -> Lessons:
    settings, tokens, views = Settings.from_environment(), [], []
    with progress_bar("reading the sets") as progress:
        for done, classes in enumerate(sets, 1):
            for sources in classes:
                pixels = torch.from_numpy(np.stack([decode(source, size, settings) for source in sources]))
                first = Tokens(whole.first_tokens(pixels, weights))
                with torch.autocast("cpu", torch.bfloat16):
                    shared = whole.through(first, weights, {}, range(first_merge))[0]
                    later = whole.through(shared, weights, {}, range(first_merge, max(whole.views)))[1]
                views.append(later.float())
                tokens.append(shared.values.half())
            progress(done, len(sets))
    width = whole.network.width
    reader = ViewReader([width] * (views[0].shape[1] // width), embedding_size=1)
    reader.calibrate(views)
    by_set = reader(torch.cat(views)).split([sum(map(len, classes)) for classes in sets])
    spreads = torch.cat([each.var(0).sum(1).expand(len(each), -1) for each in by_set])
    return Lessons(torch.cat(tokens), torch.cat(views), reader, spreads + spreads.mean(0) / 4)
