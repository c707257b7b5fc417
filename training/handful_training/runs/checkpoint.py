"""A checkpoint is one safetensors file with a JSON header, so that one rename replaces all of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from handful.core.errors import ModelError
from handful.core.files import write_whole

FORMAT_VERSION = 1
HEADER_KEY = "handful"


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    """By stored name."""
    optimizer: dict[str, Tensor]
    """Adam's state, as `<stored name>/<slot>`. Empty in the checkpoint of a best epoch."""
    updates: int
    seconds: float
    """The time spent on those updates and on validation, added up over all resumptions."""
    history: list[dict[str, Any]]
    """The metrics of each finished epoch."""

    def write(self, path: Path) -> None:
        groups = {"weights": self.weights, "optimizer": self.optimizer}
        tensors = {f"{group}/{name}": tensor for group in groups for name, tensor in groups[group].items()}
        header = {
            "format_version": FORMAT_VERSION,
            "updates": self.updates,
            "seconds": self.seconds,
            "history": self.history,
        }
        write_whole(path, serialize(tensors, {HEADER_KEY: json.dumps(header)}))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"weights": {}, "optimizer": {}}
        try:
            with safe_open(path, framework="pt") as file:
                header = json.loads(file.metadata()[HEADER_KEY])
                refuse_newer(header["format_version"], path)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key)
            return cls(groups["weights"], groups["optimizer"], header["updates"], header["seconds"], header["history"])
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"the checkpoint {path} is missing or damaged: {error}") from error


def serialize(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}, metadata)


def refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has checkpoint format version {version}, and this handful reads up to {FORMAT_VERSION}: "
            "upgrade handful"
        )
