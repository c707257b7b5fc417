"""The methods that the pile benchmarks compare, and their scores."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import softmax

import handful
from handful.bundle.manifest import EMBED_FILE
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful.inputs import Source
from handful_training.data.episodes import Episode
from handful_training.data.piles import PileSet
from handful_training.evaluation.baselines import TIM_TEMPERATURE, tim
from handful_training.trunks.hub import HubConfig

CLASS_TOKEN, IMAGES_AT_ONCE, HUB_SIZE = "block12.class", 256, 224


class Embedded(NamedTuple):
    images: PileSet
    features: handful.Features


class Answer(NamedTuple):
    labels: np.ndarray
    before: np.ndarray
    confidence: np.ndarray


Method = Callable[[handful.Features, Episode, bool], Answer]
Tasks = list[list[tuple[handful.Features, Episode]]]
"""For each set."""


def through(model: handful.Model) -> Method:
    def answer(features: handful.Features, task: Episode, transductive: bool) -> Answer:
        support, target = features[task.support], features[task.target]
        result = model.adapt_and_predict(support, target, labels=task.support_labels, transductive=transductive)
        return Answer(*map(np.array, (result.labels, result.labels_before_critic, result.confidence)))

    return answer


def class_token(features: handful.Features, shown: int) -> np.ndarray:
    """`accurate` has two, and the last is SigLIP 2's."""
    return normalize(features.outputs[[name for name in features.outputs if name.endswith(CLASS_TOKEN)][-1]])


def unit_rows(features: handful.Features, shown: int) -> np.ndarray:
    return normalize(np.asarray(features))


def all_views(features: handful.Features, shown: int) -> np.ndarray:
    """Standardised on the whole task, and as coordinates in the examples' span, which keeps their inner products."""
    rows = normalize(StandardScaler().fit_transform(np.asarray(features)))
    return rows @ np.linalg.qr(rows[:shown].T)[0]


def peer(classifier: LogisticRegression | KNeighborsClassifier, read: Callable[..., np.ndarray]) -> Method:
    def answer(features: handful.Features, task: Episode, _: bool) -> Answer:
        rows, shown = read(features[np.r_[task.support, task.target]], len(task.support)), len(task.support)
        probabilities = classifier.fit(rows[:shown], task.support_labels).predict_proba(rows[shown:])
        return Answer(probabilities.argmax(1), probabilities.argmax(1), probabilities.max(1))

    return answer


def with_tim(features: handful.Features, task: Episode, transductive: bool) -> Answer:
    support, target = (class_token(features[rows], 0) for rows in (task.support, task.target))
    scores = TIM_TEMPERATURE * tim(support, task.support_labels, target, transductive)
    return Answer(scores.argmax(1), scores.argmax(1), softmax(scores).max(1))


def logistic(c: float) -> LogisticRegression:
    return LogisticRegression(C=c, class_weight="balanced", max_iter=1000)


def macro_f1(labels: np.ndarray, truth: np.ndarray) -> float:
    return 100 * f1_score(truth, labels, labels=np.unique(truth), average="macro")


def accuracy(labels: np.ndarray, truth: np.ndarray) -> float:
    return 100 * np.mean(labels == truth)


def scores(method: Method, tasks: Tasks, measure: Callable[..., float], transductive: bool = True) -> np.ndarray:
    """[the measure after and before the critic, and confidence less accuracy; sets; tasks]"""

    def of_task(features: handful.Features, task: Episode) -> list[float]:
        (labels, before, confidence), truth = method(features, task, transductive), task.target_labels
        return [measure(labels, truth), measure(before, truth), 100 * confidence.mean() - accuracy(labels, truth)]

    return np.moveaxis([[of_task(*task) for task in of_set] for of_set in tasks], 2, 0)


def hub_vectors(name: str, sets: list[Embedded]) -> list[np.ndarray]:
    """Each set's unchanged images, as one vector each of a network on the hub."""
    with tempfile.TemporaryDirectory() as folder:
        trunk = HubConfig(name=name).write(HUB_SIZE, Path(folder, EMBED_FILE))
        encoder = ImageEncoder(Path(folder), trunk, HUB_SIZE, Settings.from_environment(), disk_cache=True)
        files = ([each.file for each in images.pictures if each.change == "none"] for images, _ in sets)
        return [encoder.embed([Source(str(file), file) for file in of_set]) for of_set in files]


def embedded_sets(model: handful.Model, folder: Path) -> list[Embedded]:
    sets = []
    for images in map(PileSet.read, sorted(folder.glob("*/"))):
        rows = np.arange(len(images.pictures))
        batches = np.array_split(rows, len(rows) // IMAGES_AT_ONCE + 1)
        features = handful.Features.join(model.embed([images.image(row) for row in batch]) for batch in batches)
        sets.append(Embedded(images, handful.Features(features.record, list(map(str, rows)), features.rows)))
    return sets
