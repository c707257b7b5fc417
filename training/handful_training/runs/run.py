"""A run's folder: `run.json`, the trunk's graph, the last checkpoint and those of the best epochs."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from handful.bundle.manifest import Trunk
from handful.core.errors import ModelError
from handful.core.files import write_whole
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful_training.model.ensemble import Ensemble
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights
from handful_training.parts.component import Tensors
from handful_training.recipes.config import Config, stored_config
from handful_training.runs.checkpoint import FORMAT_VERSION, Checkpoint, refuse_newer

RUN_FILE = "run.json"
LAST_FILE = "last.safetensors"


def is_run(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    data: dict[str, Any]
    """The class split, from `Corpus.record`, with the bundle that the run started from (`init`) and later `changes`."""
    trunk: Trunk | None
    input_shape: tuple[int, ...]


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    record: RunRecord

    @staticmethod
    def write(folder: Path, record: RunRecord) -> None:
        write_whole(folder / RUN_FILE, record.model_dump_json(indent=1).encode())

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / RUN_FILE
        if not is_run(folder):
            raise ModelError(f"{folder} is not a training run: give a folder that `handful-train fit --out` wrote")
        try:
            stored = json.loads(path.read_bytes())
            refuse_newer(stored["format_version"], path)
            record = RunRecord.model_validate(stored)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is damaged: restore it, or train again into another folder") from error
        return cls(folder, stored_config(record.config, path), record)

    def embedder(self, settings: Settings, device: str) -> ImageEncoder:
        return ImageEncoder(
            self.folder, self.record.trunk, self.config.data.size, settings, device=device, disk_cache=True
        )

    def last(self) -> Checkpoint:
        if not (self.folder / LAST_FILE).exists():
            raise ModelError(f"{self.folder} has no checkpoint yet: run `handful-train fit` on it")
        return Checkpoint.read(self.folder / LAST_FILE)

    def save(self, checkpoint: Checkpoint) -> None:
        """Whenever this is cut short, the last checkpoint names only best epochs whose files exist."""
        best = self.best_epochs(checkpoint)
        if best and checkpoint.history[-1] in best and checkpoint.history[-1]["updates"] == checkpoint.updates:
            replace(checkpoint, optimizer={}, history=[]).write(self._best_file(checkpoint.history[-1]))
        checkpoint.write(self.folder / LAST_FILE)
        for beaten in set(self.folder.glob("best-*.safetensors")) - set(map(self._best_file, best)):
            beaten.unlink()

    def best_epochs(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        """The history's entries with the highest validation accuracy, best first. A tie goes to the later one."""
        validated = [epoch for epoch in checkpoint.history if epoch["validation"]]
        validated.sort(key=lambda epoch: (epoch["validation"]["accuracy"], epoch["epoch"]), reverse=True)
        return validated[: self.config.train.ensemble]

    def chosen_epochs(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        """The epochs that are evaluated and exported. No epochs means the last checkpoint."""
        return self.best_epochs(checkpoint) if self.config.train.select == "best" else []

    def model(self, last: Checkpoint) -> Ensemble:
        chosen = [Checkpoint.read(self._best_file(epoch)) for epoch in self.chosen_epochs(last)] or [last]
        return Ensemble([self.learner(checkpoint.weights) for checkpoint in chosen]).eval()

    def learner(self, weights: Tensors) -> Learner:
        learner = self.config.new_learner(self.record.input_shape)
        load_weights(learner, weights, f"the checkpoint in {self.folder}")
        return learner

    def _best_file(self, epoch: dict[str, Any]) -> Path:
        return self.folder / f"best-{epoch['epoch']:04}.safetensors"
