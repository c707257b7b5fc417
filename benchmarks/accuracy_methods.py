"""What the accuracy benchmark compares: bundles through the public call, and peers on the same trunk."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import torch
from easyfsl import methods as easyfsl_methods
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import softmax

import handful
from benchmarks.accuracy_tasks import Case, Images
from handful.bundle.manifest import WEIGHTS_FILE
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


class Method(NamedTuple):
    identity: str
    """All that decides its answers, which are kept under it."""
    answer: Callable[[Case, Episode], Answer]


def through_public_call(model: handful.Model) -> Method:
    @cache
    def embed(images: Images) -> handful.Features:
        return model.embed([source.content for source in images.sources])

    def answer(case: Case, task: Episode) -> Answer:
        features = embed(case.images)
        result = model.adapt_and_predict(features[task.support], features[task.target], labels=task.support_labels)
        unknown = np.full(len(task.target), np.nan) if result.unknown is None else result.unknown
        return Answer(*map(np.array, (result.labels, result.labels_before_critic, result.confidence, unknown)))

    return Method(f"{model.model_id} {model.embedder.fingerprint} {version('handful')}", answer)


class Reading:
    """What a peer is given of a model's trunk."""

    def __init__(self, embedder: Embedder, convert: Callable[[np.ndarray], np.ndarray], identity: str) -> None:
        self.rows = cache(lambda images: convert(embedder.embed(images.sources)))
        self.identity = f"{embedder.fingerprint} {identity} {inspect.getsource(type(self))}"

    def of_task(self, images: Images, task: Episode) -> tuple[np.ndarray, np.ndarray]:
        return self.rows(images)[task.support], self.rows(images)[task.target]


class ClassToken(Reading):
    """What the usual script reads: DINOv2-S's class token, at unit length."""

    def __init__(self, model: handful.Model, precision: str) -> None:
        manifest = model.bundle.manifest
        trunk = manifest.trunk.model_copy(update={"precision": precision})
        embedder = Embedder(model.bundle.folder, trunk, manifest.preprocessing.size, model.settings, disk_cache=True)
        view = [output.name for output in DINOV2_SMALL.outputs].index("block12.class")
        super().__init__(embedder, lambda rows: normalize(rows[:, view * WIDTH : (view + 1) * WIDTH]), "")


class AllViews(Reading):
    """The views as our head reads them: standardised, from the support's mean, and each of the same length."""

    def __init__(self, model: handful.Model) -> None:
        scale = load_file(model.bundle.folder / WEIGHTS_FILE)["backbone.scale"]
        super().__init__(model.embedder, lambda rows: rows * scale, scale.tobytes().hex())

    def of_task(self, images: Images, task: Episode) -> tuple[np.ndarray, np.ndarray]:
        support, target = super().of_task(images, task)
        offsets = np.concatenate([support, target]) - support.mean(0)
        rows = normalize(normalize(offsets.reshape(-1, WIDTH)).reshape(offsets.shape))
        # Coordinates within the task's own span keep every cosine, and are far fewer.
        variances, axes = np.linalg.eigh(rows @ rows.T)
        rows = axes * np.sqrt(variances.clip(min=0))
        return rows[: len(support)], rows[len(support) :]


@dataclass(frozen=True)
class Peer:
    score: Callable[..., np.ndarray]
    """Support features, their labels, target features and the settings, to class scores."""
    settings: dict[str, object]
    on_all_views: bool = False

    def with_settings(self, **settings: object) -> "Peer":
        return replace(self, settings=self.settings | settings)

    def method(self, reading: Reading) -> Method:
        def answer(case: Case, task: Episode) -> Answer:
            support, target = reading.of_task(case.images, task)
            scores = self.score(support, task.support_labels, target, **self.settings)
            return Answer(scores.argmax(1), scores.argmax(1), scores.max(1), 1 - (target @ support.T).max(1))

        libraries = [version(name) for name in ("easyfsl", "scikit-learn")]
        return Method(f"{inspect.getsource(self.score)} {self.settings} {libraries} {reading.identity}", answer)


@torch.no_grad()
def easyfsl(support: np.ndarray, labels: np.ndarray, target: np.ndarray, name: str, **settings: float) -> np.ndarray:
    classifier = getattr(easyfsl_methods, name)(**settings)
    classifier.process_support_set(torch.from_numpy(support), torch.from_numpy(labels))
    return classifier(torch.from_numpy(target)).numpy()


def logistic(support: np.ndarray, labels: np.ndarray, target: np.ndarray, **settings: object) -> np.ndarray:
    return LogisticRegression(max_iter=1000, **settings).fit(support, labels).predict_proba(target)


def ridge(support: np.ndarray, labels: np.ndarray, target: np.ndarray, alpha: float) -> np.ndarray:
    scores = RidgeClassifier(alpha, class_weight="balanced").fit(support, labels).decision_function(target)
    return softmax(scores if scores.ndim == 2 else np.c_[-scores, scores])


LOGISTIC, BALANCED = "Logistic regression", "Balanced logistic regression"
_TIM = {"name": "TIM", "conditional_entropy_weight": 0.3, "marginal_entropy_weight": 0.1}
_on_views = partial(Peer, on_all_views=True)

# easyfsl's defaults, or the best of a grid on other sets.
PEERS = {
    "SimpleShot": Peer(easyfsl, {"name": "SimpleShot"}),
    LOGISTIC: Peer(logistic, {"C": 10}),
    BALANCED: Peer(logistic, {"C": 10, "class_weight": "balanced"}),
    "BD-CSPN": Peer(easyfsl, {"name": "BDCSPN"}),
    "TIM": Peer(easyfsl, _TIM | {"fine_tuning_lr": 1e-3, "temperature": 15}),
    "PT-MAP": Peer(easyfsl, {"name": "PTMAP"}),
    "TIM, 18 views": _on_views(easyfsl, _TIM | {"fine_tuning_lr": 4e-3, "temperature": 4}),
    f"{BALANCED}, 18 views": _on_views(logistic, {"C": 100, "class_weight": "balanced"}),
    "Ridge, 18 views": _on_views(ridge, {"alpha": 0.01}),
}
GRIDS: dict[str, dict[str, list[float]]] = {
    BALANCED: {"C": [1, 10, 100, 1000]},
    "TIM, 18 views": {"fine_tuning_lr": [1e-3, 4e-3, 1.5e-2], "temperature": [2, 4, 8]},
    f"{BALANCED}, 18 views": {"C": [1, 10, 100, 1000]},
    "Ridge, 18 views": {"alpha": [0.01, 0.1, 1]},
}
"""What `--tune` tries."""
