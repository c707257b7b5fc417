"""What can be evaluated: a run in PyTorch, a bundle through the SDK's runtime, and the baselines."""

import math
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
from handful.features.rows import columns_of, vector_columns
from handful.heads.base import Head
from handful.pipeline.pipeline import Pipeline
from handful_training.data.episodes import Rows
from handful_training.devices import pick_device
from handful_training.evaluation.baselines import logistic_regression, nearest_centroid, tim
from handful_training.evaluation.request import Baseline
from handful_training.model.ensemble import Ensemble
from handful_training.model.learner import Learner
from handful_training.runs.run import Run, is_run
from handful_training.runs.stored_learner import stored_learner

BASELINES = {
    Baseline.LOGISTIC: ("logistic regression", logistic_regression),
    Baseline.TIM: ("TIM", tim),
    Baseline.CENTROID: ("nearest centroid", nearest_centroid),
}

Answer = tuple[np.ndarray, np.ndarray]
"""Scores [T, N] before and after the critic."""


@dataclass(frozen=True)
class Candidate:
    name: str
    embedder: ImageEncoder
    answer: Callable[[np.ndarray, Rows, np.ndarray, bool], Answer]
    """Takes the support's rows, their class numbers, the targets' rows, and whether these may be read together."""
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


def baseline_for(candidate: Candidate, baseline: Baseline) -> Candidate:
    """It reads the candidate's inputs: its trunk's features, or else raw pixels."""
    name, method = BASELINES[baseline]
    columns = np.s_[:] if baseline is Baseline.CENTROID else _summary_columns(candidate.embedder)

    def answer(support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool) -> Answer:
        scores = method(support[:, columns], labels, target[:, columns], transductive)
        return scores, scores

    return replace(candidate, name=name, answer=answer, accepts=Accepts(), has_critic=False)


def _summary_columns(embedder: ImageEncoder) -> np.ndarray | slice:
    """The trunk's class token, which these methods do better on than on all its views. Without one, its vector."""
    if embedder.record is None:
        return np.s_[:]
    outputs = embedder.record.outputs
    tokens = tuple(output for output in outputs if output.name.endswith(".class"))
    columns = columns_of(tokens[-1:], outputs) if tokens else None
    return vector_columns(outputs)[0] if columns is None else columns


@torch.no_grad()
def _from_run(
    model: Ensemble, device: torch.device, support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool
) -> Answer:
    one_hot = torch.nn.functional.one_hot(torch.from_numpy(labels)).float()
    passes = torch.from_numpy(target).tensor_split(math.ceil(len(target) / model.accepts.targets_per_pass))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # as exact as the run's bundle
        state = model.adapt(torch.from_numpy(support).to(device), one_hot.to(device))
        predictions = [model.predict(state, part.to(device)) for part in passes]
    before = torch.cat([each.before for each in predictions]).cpu().numpy()
    return before, torch.cat([each.after for each in predictions]).cpu().numpy() if transductive else before


def _from_bundle(head: Head, support: np.ndarray, labels: Rows, target: np.ndarray, transductive: bool) -> Answer:
    scores = head.predict(head.adapt(support, labels.tolist()), target, transductive=transductive)
    return scores.before, scores.after
