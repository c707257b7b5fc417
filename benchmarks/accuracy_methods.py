"""What the accuracy benchmark compares: bundles through the public call, and peers on the same trunks."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import softmax

import handful
from benchmarks.accuracy_tasks import Case, Images
from handful.bundle import open_bundle
from handful.bundle.manifest import EMBED_FILE
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful_training.data.episodes import Episode
from handful_training.trunks.records import DINOV2_BASE, DINOV2_SMALL
from handful_training.trunks.views import ViewsConfig

WIDTH = DINOV2_SMALL.network.width
PEER_SIZE = 224
SMALL, BASE, SIGLIP, VIEWS = "DINOv2-S", "DINOv2-B", "SigLIP 2", "our views"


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

    return Method(f"{model.model_id} {model.pipeline.encoder.fingerprint} {version('handful')}", answer)


class Reading:
    """What a peer is given of a model's trunk."""

    def __init__(self, embedder: ImageEncoder, convert: Callable[[np.ndarray], np.ndarray], identity: str) -> None:
        self.rows = cache(lambda images: convert(embedder.embed(images.sources)))
        self.identity = f"{embedder.fingerprint} {identity} {inspect.getsource(type(self))}"

    def of_task(self, images: Images, task: Episode) -> tuple[np.ndarray, np.ndarray]:
        return self.rows(images)[task.support], self.rows(images)[task.target]


class ClassToken(Reading):
    """What the usual script reads: a trunk's own summary of the whole frame at 224 px, at unit length."""

    def __init__(self, name: str, precision: str, work: Path) -> None:
        output = f"{'siglip2-base-patch16-224.' if name == SIGLIP else ''}block12.class"
        if name == BASE:
            (folder := work / "trunk").mkdir(exist_ok=True)
            trunk = ViewsConfig(name=DINOV2_BASE.source.repository).write(PEER_SIZE, folder / EMBED_FILE)
        else:  # `accurate` joins the other two, so that its features serve both.
            bundle = open_bundle("accurate", Settings.from_environment())
            folder, trunk = bundle.folder, bundle.manifest.trunk
        trunk = trunk.model_copy(update={"precision": precision})
        embedder = ImageEncoder(folder, trunk, PEER_SIZE, Settings.from_environment(), disk_cache=True)
        owners = np.repeat([each.name for each in trunk.outputs], [each.width for each in trunk.outputs])
        super().__init__(embedder, lambda rows: normalize(rows[:, owners == output]), output)


class AllViews(Reading):
    """The views as our head reads them: standardised, from the support's mean, and each of the same length."""

    def __init__(self, model: handful.Model) -> None:
        reader = model.pipeline.head.reader_weights
        is_full = reader["scale"].all(1)  # The network's own views, without colour and level.
        columns, scale = reader["columns"][is_full].ravel(), reader["scale"][is_full].ravel()
        super().__init__(model.pipeline.encoder, lambda rows: rows[:, columns] * scale, scale.tobytes().hex())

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
    reads: str = SMALL
    grid: dict[str, list[float]] = field(default_factory=dict)
    """What `--tune` tries."""

    def with_settings(self, **settings: object) -> "Peer":
        return replace(self, settings=self.settings | settings)

    def method(self, reading: Reading) -> Method:
        def answer(case: Case, task: Episode) -> Answer:
            support, target = reading.of_task(case.images, task)
            scores = self.score(support, task.support_labels, target, **self.settings)
            return Answer(scores.argmax(1), scores.argmax(1), scores.max(1), 1 - (target @ support.T).max(1))

        library = version("easyfsl" if self.score is easyfsl else "scikit-learn")
        return Method(f"{inspect.getsource(self.score)} {self.settings} {library} {reading.identity}", answer)


@torch.no_grad()
def easyfsl(support: np.ndarray, labels: np.ndarray, target: np.ndarray, name: str, **settings: float) -> np.ndarray:
    from easyfsl import methods  # It needs torchvision, which nothing else here does.

    classifier = getattr(methods, name)(**settings)
    classifier.process_support_set(torch.from_numpy(support), torch.from_numpy(labels))
    return classifier(torch.from_numpy(target)).numpy()


def logistic(support: np.ndarray, labels: np.ndarray, target: np.ndarray, **settings: object) -> np.ndarray:
    return LogisticRegression(max_iter=1000, **settings).fit(support, labels).predict_proba(target)


def ridge(support: np.ndarray, labels: np.ndarray, target: np.ndarray, alpha: float) -> np.ndarray:
    scores = RidgeClassifier(alpha, class_weight="balanced").fit(support, labels).decision_function(target)
    return softmax(scores if scores.ndim == 2 else np.c_[-scores, scores])


BALANCED = "Balanced logistic regression"
_TIM = {"name": "TIM", "conditional_entropy_weight": 0.3, "marginal_entropy_weight": 0.1}
TIM_GRID = {"fine_tuning_lr": [2.5e-4, 1e-3, 4e-3], "temperature": [4, 15, 50]}
BEST = {  # TIM's rate and temperature, C, and alpha, as `--tune` chose them on the validation sets
    SMALL: (4e-3, 4, 100, 0.03),
    BASE: (1e-3, 4, 100, 0.03),
    SIGLIP: (4e-3, 4, 1000, 0.03),
    VIEWS: (4e-3, 4, 100, 0.01),
}


def _tuned_peers() -> Iterator[tuple[str, Peer]]:
    for reads, (rate, temperature, c, alpha) in BEST.items():
        yield (
            f"TIM, {reads}",
            Peer(easyfsl, _TIM | {"fine_tuning_lr": rate, "temperature": temperature}, reads, TIM_GRID),
        )
        balanced = {"C": c, "class_weight": "balanced"}
        yield f"{BALANCED}, {reads}", Peer(logistic, balanced, reads, {"C": [1, 10, 100, 1000]})
        yield f"Ridge, {reads}", Peer(ridge, {"alpha": alpha}, reads, {"alpha": [0.003, 0.03, 0.3, 3]})


PEERS = {
    "SimpleShot": Peer(easyfsl, {"name": "SimpleShot"}),
    "BD-CSPN": Peer(easyfsl, {"name": "BDCSPN"}),
    "PT-MAP": Peer(easyfsl, {"name": "PTMAP"}),
    **dict(_tuned_peers()),
}
