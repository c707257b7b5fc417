"""What the accuracy benchmark compares: bundles through the public call, and peers on the same trunk."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from easyfsl.methods import BDCSPN, PTMAP, TIM, FewShotClassifier, SimpleShot
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import handful
from benchmarks.accuracy_tasks import Case
from handful.bundle.manifest import WEIGHTS_FILE
from handful.inputs import Source
from handful.runtime import Embedder
from handful_training.data.episodes import Episode
from handful_training.trunks.records import DINOV2_SMALL

WIDTH = DINOV2_SMALL.network.width


class Answer(NamedTuple):
    """One value for each target."""

    label: np.ndarray
    label_alone: np.ndarray
    """Before the critic. For a peer, the same as `label`."""
    confidence: np.ndarray
    unknown: np.ndarray
    """Higher for a target from no class. For a peer, the cosine distance to the nearest support image."""


Method = Callable[[Case], list[Answer]]
Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Support features, their labels and target features, to class scores."""


def through_public_call(model: handful.Model, case: Case) -> list[Answer]:
    def answer(task: Episode) -> Answer:
        labelled = zip(task.support, task.support_labels.tolist(), strict=True)
        support = [(case.images[row].content, label) for row, label in labelled]
        result = model.adapt_and_predict(support, [case.images[row].content for row in task.target])
        unknown = np.full(len(task.target), np.nan) if result.unknown is None else result.unknown
        return Answer(*map(np.array, (result.labels, result.labels_before_critic, result.confidence, unknown)))

    return [answer(task) for task in case.episodes]


def on_features(peer: Peer, embed: Callable[[list[Source]], np.ndarray], case: Case) -> list[Answer]:
    features = embed(case.images)

    def answer(task: Episode) -> Answer:
        support, target = features[task.support], features[task.target]
        scores = peer(support, task.support_labels, target)
        return Answer(scores.argmax(1), scores.argmax(1), scores.max(1), 1 - (target @ support.T).max(1))

    return [answer(task) for task in case.episodes]


def class_tokens(model: handful.Model) -> Callable[[list[Source]], np.ndarray]:
    """What the usual script reads: DINOv2-S's class token, in float32, at unit length."""
    manifest = model.bundle.manifest
    trunk = manifest.trunk.model_copy(update={"precision": "float32"})
    embedder = Embedder(model.bundle.folder, trunk, manifest.preprocessing.size, model.settings, disk_cache=True)
    view = [output.name for output in DINOV2_SMALL.outputs].index("block12.class")
    return lambda images: normalize(embedder.embed(images)[:, view * WIDTH : (view + 1) * WIDTH])


def our_features(model: handful.Model) -> Callable[[list[Source]], np.ndarray]:
    """All the views, with the bundle's own standardisation."""
    weights = load_file(model.bundle.folder / WEIGHTS_FILE)
    return lambda images: (model.embedder.embed(images) - weights["backbone.mean"]) * weights["backbone.scale"]


def centred(peer: Peer, support: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give a peer the views as our head reads them: from the support's mean, and each of the same length."""
    offsets = np.concatenate([support, target]) - support.mean(0)
    rows = normalize(normalize(offsets.reshape(-1, WIDTH)).reshape(offsets.shape))
    # Coordinates within the task's own span keep every cosine, and are far fewer.
    variances, axes = np.linalg.eigh(rows @ rows.T)
    rows = axes * np.sqrt(variances.clip(min=0))
    return peer(rows[: len(support)], labels, rows[len(support) :])


def easyfsl(method: Callable[..., FewShotClassifier], **settings: float) -> Peer:
    @torch.no_grad()
    def peer(support: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
        classifier = method(**settings)
        classifier.process_support_set(torch.from_numpy(support), torch.from_numpy(labels))
        return classifier(torch.from_numpy(target)).numpy()

    return peer


def logistic(support: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    return LogisticRegression(C=10, max_iter=1000).fit(support, labels).predict_proba(target)


tim = partial(easyfsl, TIM, conditional_entropy_weight=0.3, marginal_entropy_weight=0.1)

# easyfsl's defaults, but for logistic regression and TIM, whose settings are the best of a grid on other sets.
PEERS = {
    "SimpleShot": easyfsl(SimpleShot),
    "Logistic regression": logistic,
    "BD-CSPN": easyfsl(BDCSPN),
    "TIM": tim(fine_tuning_lr=1e-3, temperature=15),
    "PT-MAP": easyfsl(PTMAP),
}
TIM_GRID = [(rate, temperature) for rate in (1e-3, 4e-3, 1.5e-2) for temperature in (2, 4, 8)]
TIM_ON_OUR_FEATURES = (4e-3, 4)
"""The rate and temperature that `--tune` finds on the validation sets."""
