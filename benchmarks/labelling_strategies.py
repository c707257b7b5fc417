"""Ways to label a pile. Each yields, after every round, the rows labelled so far and the labels of the whole pile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import handful
from benchmarks.labelling_piles import Pile, project_over, rows_of
from handful.project.sketch import margins

ROUND = 10
C = 10
"""Logistic regression's, as in the accuracy benchmark."""

Rounds = Iterator[tuple[np.ndarray, Callable[[], np.ndarray]]]


@dataclass
class Run:
    pile: Pile
    model: handful.Model
    seed: int
    learner: Callable[["Run"], np.ndarray]
    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @cached_property
    def tokens(self) -> np.ndarray:
        return normalize(self.pile.features.outputs["block12.class"])

    @property
    def open(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.pile)), self.labelled)

    @property
    def classes(self) -> np.ndarray:
        return np.unique(self.pile.truth[self.labelled])

    @cached_property
    def probabilities(self) -> np.ndarray:
        """[open rows, classes]"""
        return self.learner(self) if len(self.classes) > 1 else np.ones((len(self.open), 1))

    def labels(self) -> np.ndarray:
        labels = self.pile.truth.copy()
        labels[self.open] = self.classes[self.probabilities.argmax(1)]
        return labels

    def label(self, rows: np.ndarray) -> None:
        self.labelled = np.concatenate([self.labelled, rows])
        vars(self).pop("probabilities", None)


def logistic(run: Run) -> np.ndarray:
    fitted = LogisticRegression(C=C, max_iter=1000).fit(run.tokens[run.labelled], run.pile.truth[run.labelled])
    return fitted.predict_proba(run.tokens[run.open])


def our_model(run: Run) -> np.ndarray:
    features, truth = run.pile.features, run.pile.truth
    result = run.model.adapt_and_predict(features[run.labelled], features[run.open], labels=truth[run.labelled])
    return result.probabilities[:, np.argsort(result.classes)]


def at_random(run: Run) -> np.ndarray:
    return np.random.default_rng([run.seed, len(run.labelled)]).permutation(run.open)[:ROUND]


def least_margin(run: Run, among: int = ROUND) -> np.ndarray:
    """It starts from k-means centres. With more than a round to choose `among`, it takes their centres too."""
    rows = run.open[np.argsort(margins(run.probabilities))[:among]] if len(run.labelled) else run.open
    if len(rows) <= ROUND:
        return rows
    distances = KMeans(ROUND, n_init=3, random_state=run.seed).fit_transform(run.tokens[rows])
    return rows[np.unique(distances.argmin(0))]


def from_library(name: str, run: Run) -> np.ndarray:
    """scikit-activeml's, on the class token. Those that ask a classifier get a linear probe, as in their papers."""
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    asks = name in ("DropQuery", "Badge")
    if asks and len(run.classes) < 2:
        return least_margin(run)
    known = np.full(len(run.pile), np.nan)
    known[run.labelled] = run.pile.truth[run.labelled]
    probe = {"clf": SklearnClassifier(LogisticRegression(C=C, max_iter=1000), random_state=run.seed)} if asks else {}
    return getattr(pool, name)(random_state=run.seed).query(run.tokens, known, batch_size=ROUND, **probe)


def peer(learner: Callable, picker: Callable, pile: Pile, model: handful.Model, seed: int) -> Rounds:
    run = Run(pile, model, seed, learner)
    while len(run.open) > ROUND:
        run.label(picker(run))
        yield run.labelled, run.labels


def through_project(pile: Pile, model: handful.Model, seed: int) -> Rounds:
    with project_over(pile, model) as project:
        while names := project.suggest(ROUND):
            answer(project, pile, names)
            yield rows_of(project.labels), partial(labels_of, project, pile)


def answer(project: handful.Project, pile: Pile, names: list[str]) -> None:
    project.label(dict(zip(names, pile.truth[rows_of(names)], strict=True)))


def labels_of(project: handful.Project, pile: Pile) -> np.ndarray:
    labels, result = pile.truth.copy(), project.result()
    labels[rows_of(result.names)] = [-1 if label is None else label for label in result.labels]  # "None of these"
    return labels


REFERENCE = "logistic, least margin"
STRATEGIES = {
    REFERENCE: partial(peer, logistic, least_margin),
    "random": partial(peer, our_model, at_random),
    "least margin": partial(peer, our_model, least_margin),
    "least margin, spread": partial(peer, our_model, partial(least_margin, among=5 * ROUND)),
    **{name: partial(peer, our_model, partial(from_library, name)) for name in ("TypiClust", "DropQuery", "Badge")},
    "Project": through_project,
}
