"""A bounded summary of a support, so that the critic's time and memory do not grow with it."""

import torch
from torch import Tensor

from handful_training.parts.layers import EXCLUDED

SPARE_ANCHORS = 128
"""Besides one for each class. A smaller support is kept whole."""


@torch.no_grad()
def anchor_members(labels: Tensor, distances: Tensor, novelty: Tensor) -> Tensor:
    """[A, S], one-hot in each column. The classes take turns to give their most novel example. The rest join those."""
    classmates = labels @ labels.T
    turn = (classmates * (novelty > novelty[:, None])).sum(1)
    # Copies tie, and must not crowd out the only example of a class.
    turn = turn + (classmates * (novelty == novelty[:, None])).tril(-1).sum(1)
    size = torch.sym_min(labels.shape[0], labels.shape[1] + SPARE_ANCHORS)
    chosen = (novelty.sigmoid() - turn).topk(size).indices
    joined = (EXCLUDED * classmates[chosen] - distances[chosen]).argmax(0)
    return (torch.arange(size, device=labels.device)[:, None] == joined).to(labels.dtype)
