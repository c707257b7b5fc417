"""What can be evaluated: a run in PyTorch, a bundle through the SDK's runtime, and the baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from handful.bundle import open_bundle
from handful.bundle.manifest import Accepts
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful.heads.base import Head
from handful.pipeline.pipeline import Pipeline
from handful_training.data.episodes import Rows
from handful_training.devices import pick_device
from handful_training.model.ensemble import Ensemble
from handful_training.model.learner import Learner
from handful_training.runs.run import Run, is_run
from handful_training.runs.stored_learner import stored_learner

BASELINE = "nearest centroid"
MIN_LENGTH = 1e-12

Answer = tuple[np.ndarray, np.ndarray]
"""Scores [T, N] before and after the critic."""


@dataclass(frozen=True)
class Candidate:
    name: str
    embedder: ImageEncoder
    answer: Callable[[np.ndarray, Rows, np.ndarray], Answer]
    """Takes the support's rows, their class numbers and the targets' rows."""
    accepts: Accepts
    has_critic: bool
    config: dict[str, Any]
    data: dict[str, Any]
    """The class split that it was trained with."""
    learner: Callable[[tuple[int, ...]], Learner]
    """Builds the model in PyTorch on the CPU, for inputs of a given shape. An ensemble gives its first member."""


def load_candidate(name: str, settings: Settings, device: str) -> Candidate:
    """From a run's folder, a bundle's folder or a bundle's name."""
    if is_run(Path(name)):
        run, place = Run.open(Path(name)), pick_device(device)
        model = run.model(run.last()).to(place)
        embedder = run.embedder(settings, "cpu" if place.type == "cpu" else "auto")
        answer = partial(_from_run, model, place)
        return Candidate(
            name,
            embedder,
            answer,
            model.accepts,
            model.outputs.critic,
            run.record.config,
            run.record.data,
            learner=lambda _: run.model(run.last()).members[""],
        )
    served = Pipeline(open_bundle(name, settings), settings, device=device, disk_cache=True)
    manifest = served.bundle.manifest
    return Candidate(
        name,
        served.encoder,
        partial(_from_bundle, served.head),
        manifest.accepts,
        manifest.outputs.critic,
        manifest.config,
        manifest.data,
        learner=partial(stored_learner, served.bundle),
    )


def baseline_for(candidate: Candidate) -> Candidate:
    """SimpleShot on the candidate's inputs: its trunk's features, or else raw pixels."""
    return replace(candidate, name=BASELINE, answer=_nearest_centroid, accepts=Accepts(), has_critic=False)


@torch.no_grad()
def _from_run(model: Ensemble, device: torch.device, support: np.ndarray, labels: Rows, target: np.ndarray) -> Answer:
    one_hot = torch.nn.functional.one_hot(torch.from_numpy(labels)).float()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # as exact as the run's bundle
        state = model.adapt(torch.from_numpy(support).to(device), one_hot.to(device))
        prediction = model.predict(state, torch.from_numpy(target).to(device))
    return prediction.before.cpu().numpy(), prediction.after.cpu().numpy()


def _from_bundle(head: Head, support: np.ndarray, labels: Rows, target: np.ndarray) -> Answer:
    scores = head.predict(head.adapt(support, labels.tolist()), target)
    return scores.before, scores.after


def _nearest_centroid(support: np.ndarray, labels: Rows, target: np.ndarray) -> Answer:
    sums = np.eye(labels.max() + 1, dtype=np.float32)[labels].T @ _unit_rows(support)
    cosines = _unit_rows(target) @ _unit_rows(sums).T
    return cosines, cosines


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    flat = rows.reshape(len(rows), -1).astype(np.float32)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(min=MIN_LENGTH)
