"""A set's pixels or features in one tensor, from which tasks are gathered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from handful_training.data.episodes import QUARTER_TURNS, Episode, Rows
from handful_training.parts.task import TaskTensors

DEVICE_MEMORY_SHARE = 0.4


@dataclass(frozen=True)
class Pool:
    name: str
    inputs: Tensor
    """Features `[n, D]`, or uint8 pixels `[n, size, size, 3]`."""
    classes: list[Rows]

    @cached_property
    def class_of_row(self) -> Rows:
        numbers = np.empty(len(self.inputs), np.int64)
        for number, rows in enumerate(self.classes):
            numbers[rows] = number
        return numbers

    @property
    def families(self) -> set[str]:
        """A set that is derived from another starts with its name, and `+` joins the names of pooled sets."""
        return {name.split("-")[0] for name in self.name.split("+")}

    def task(self, episode: Episode) -> TaskTensors:
        def gather(rows: Rows, labels: Rows) -> Tensor:
            inputs = self.inputs[torch.from_numpy(rows)]
            return inputs if episode.quarter_turns is None else _rotate(inputs, episode.quarter_turns[labels])

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.inputs.device)

        return TaskTensors(
            support=gather(episode.support, episode.support_labels),
            support_labels=tensor(np.eye(episode.ways, dtype=np.float32)[episode.support_labels]),
            target=gather(episode.target, episode.target_labels),
            target_labels=tensor(episode.target_labels.astype(np.int64)),
            mislabelled=tensor(np.arange(len(episode.support)) == episode.mislabelled),
        )


def move_to_device(pools: Sequence[Pool], device: torch.device) -> list[Pool]:
    """Move the pools to a GPU if they leave room to train. Otherwise each task is copied as it is drawn."""
    if device.type != "cuda":
        return list(pools)
    free, _ = torch.cuda.mem_get_info(device)
    if sum(pool.inputs.nbytes for pool in pools) > free * DEVICE_MEMORY_SHARE:
        return list(pools)
    return [replace(pool, inputs=pool.inputs.to(device)) for pool in pools]


def _rotate(pixels: Tensor, quarter_turns: Rows) -> Tensor:
    turned = torch.stack([pixels.rot90(count, dims=(1, 2)) for count in range(QUARTER_TURNS)])
    return turned[torch.from_numpy(quarter_turns), torch.arange(len(pixels))]
