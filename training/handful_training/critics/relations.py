"""SCA's relational embedding of a task (after Santoro et al. 2017)."""

import torch
from torch import Tensor, nn

from handful_training.parts.task import class_means, sorted_places

WIDTH = 32


class RelationalEmbedding(nn.Module):
    def __init__(self, description_size: int) -> None:
        super().__init__()
        self.relate = nn.Sequential(
            nn.Linear(2 * (description_size + 1), WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
        )

    def forward(self, descriptions: Tensor, labels: Tensor) -> Tensor:
        """Descriptions [S, C] and one-hot labels [S, N] to one vector [N * WIDTH]."""
        images = torch.cat([descriptions, sorted_places(labels)[:, None]], 1)
        pairs = torch.cat(torch.broadcast_tensors(images[None], images[:, None]), 2)
        return class_means(self.relate(pairs).sum(1), labels).flatten()
