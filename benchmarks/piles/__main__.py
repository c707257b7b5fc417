"""Score a model on piles like those that people have, beside peers that read the same trunk.

    python -m benchmarks.piles --data FOLDER_OF_SETS [--model M] [--also BUNDLE]... [--table T]... [--tasks N]

`--also` takes another bundle that can read the model's features, such as an earlier release's.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import handful
from benchmarks.accuracy_report import shown_mean
from benchmarks.piles.scoring import (
    Embedded,
    Method,
    Tasks,
    accuracy,
    all_views,
    class_token,
    embedded_sets,
    hub_vectors,
    logistic,
    macro_f1,
    peer,
    scores,
    through,
    unit_rows,
    with_tim,
)
from handful_training.data.episodes import SHOTS, WAYS, Episode, Mix, choose, deal, episodes
from handful_training.data.piles import KINDS, TASKS, PileSet
from handful_training.export.card import markdown_table

HARM = 5
C_GRID = (10, 100, 1000)


class Benchmark:
    """Each of `TABLES` is a method that gives Markdown."""

    TABLES = ("kinds", "tidy", "lone", "mislabelled", "arrays")

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.model = options, handful.load(options.model, cache=True)
        self.sets = embedded_sets(self.model, options.data)
        self.others = {str(bundle): handful.load(bundle) for bundle in options.also}
        self.methods = {name: through(model) for name, model in (self.others | {options.model: self.model}).items()}
        self.peers = {
            "Nearest neighbour, class token": peer(KNeighborsClassifier(1), class_token),
            **{f"Logistic regression, class token, C = {c}": peer(logistic(c), class_token) for c in self.options.c},
            **{f"Logistic regression, all views, C = {c}": peer(logistic(c), all_views) for c in self.options.c},
            "TIM, class token": with_tim,
        }

    def kinds(self) -> Iterator[str]:
        tasks = {kind: self._tasks(lambda images, kind=kind: images.tasks(kind, self.options.tasks)) for kind in KINDS}
        results = {
            name: np.stack([scores(method, tasks[kind], macro_f1, kind != "alone") for kind in KINDS], 1)
            for name, method in (self.peers | self.methods).items()
        }
        yield _comparison("Macro-F1, %", list(KINDS), results)
        after, before, overconfidence = results[self.options.model]
        rows = {
            "The critic's gain": after - before,
            f"Tasks in which it costs over {HARM} points, %": 100 * (after < before - HARM),
            "Confidence less accuracy": overconfidence,
        }
        cells = [
            [name, *(f"{each.mean():.1f}" for each in values), shown_mean(values)] for name, values in rows.items()
        ]
        yield markdown_table([self.options.model, *KINDS, "Mean"], cells)

    def tidy(self) -> Iterator[str]:
        yield self._tidy(self.peers | self.methods, self.sets)

    def arrays(self) -> Iterator[str]:
        """The head on one vector an image, of which it knows nothing."""
        if self.options.vectors:
            vectors = hub_vectors(self.options.vectors, self.sets)
        else:
            vectors = [class_token(features, 0) for _, features in self.sets]
        sets = [
            each._replace(features=handful.Features.from_array(rows))
            for each, rows in zip(self.sets, vectors, strict=True)
        ]
        peers = {f"Logistic regression, C = {c}": peer(logistic(c), unit_rows) for c in self.options.c}
        yield self._tidy(peers | {"`from_array`": through(self.model)}, sets)

    def lone(self) -> Iterator[str]:
        """Each pile is cut in two. The first half is labelled alone, in its pile, and alone after `adapt(pile=...)`."""
        results: dict[str, list[float]] = {}
        for of_set in self._tasks(
            lambda images: episodes(images.classes, 1, Mix.EVEN, targets=150, count=self.options.tasks)
        ):
            for features, task in of_set:
                half, support, labels = len(task.target) // 2, features[task.support], task.support_labels
                lone, rest, plain = (
                    features[task.target[:half]],
                    features[task.target[half:]],
                    self.model.adapt(support, labels=labels),
                )
                answers = {
                    "Alone": plain.predict(lone, transductive=False),
                    "Together, as a pile": plain.predict(lone),
                    "Alone, after a pile of the other half": self.model.adapt(plain, pile=rest).predict(
                        lone, transductive=False
                    ),
                }
                for name, answer in answers.items():
                    results.setdefault(name, []).append(accuracy(np.array(answer.labels), task.target_labels[:half]))
        yield markdown_table(
            ["Accuracy, %", ""], [[name, shown_mean(np.array([each]))] for name, each in results.items()]
        )

    def mislabelled(self) -> Iterator[str]:
        """One example is swapped for an image of any other class or, for a blatant mistake, of the least like one."""
        rows = []
        for (name, model), is_blatant, shots in product(
            (self.others | {self.options.model: self.model}).items(), (True, False), (3, 10, 30)
        ):
            found, accused, rng = [], [], np.random.default_rng(0)
            for images, features in (each for each in self.sets if len(each.images.classes) >= WAYS):
                tokens = class_token(features, 0)
                for _ in range(self.options.tasks):
                    first, *others = choose(images.classes, WAYS, rng)
                    if is_blatant:
                        gaps = [np.linalg.norm(tokens[each].mean(0) - tokens[first].mean(0)) for each in others]
                        others = [others[number] for number in np.argsort(gaps)]
                    task = deal([first, *others], [shots] * WAYS, [0] * (WAYS - 1) + [1], rng)
                    if len(task.target):
                        support = features[np.r_[task.target, task.support[1:]]]
                        classifier = model.adapt(support, labels=task.support_labels)
                        doubted = classifier.doubtful_support
                        found.append(is_found := classifier.examples[0][0] in doubted)
                        accused.append((len(doubted) - is_found) / (len(support) - 1))
            shares = (shown_mean(100 * np.array([each])) for each in (found, accused))
            rows.append([name, "blatant" if is_blatant else "any", str(shots), *shares])
        yield markdown_table(["Model", "Mistake", "Examples a class", "Found, %", "Right labels doubted, %"], rows)

    def _tidy(self, methods: dict[str, Method], sets: list[Embedded]) -> str:
        tasks = {
            f"{shots}-shot {mix}": self._tasks(
                lambda images, shots=shots, mix=mix: episodes(images.classes, shots, mix, count=self.options.tasks),
                sets,
            )
            for shots in SHOTS
            for mix in Mix
        }
        results = {
            name: np.stack([scores(method, each, accuracy) for each in tasks.values()], 1)
            for name, method in methods.items()
        }
        return _comparison("Accuracy, %", list(tasks), results)

    def _tasks(self, draw: Callable[[PileSet], Iterable[Episode]], sets: list[Embedded] | None = None) -> Tasks:
        usable = (each for each in sets or self.sets if len(each.images.classes) >= WAYS)
        return [[(features, task) for task in draw(images)] for images, features in usable]


def _comparison(title: str, conditions: list[str], results: dict[str, np.ndarray]) -> str:
    """With the last method's lead over each, task by task."""
    *_, (last, *_) = results.values()
    rows = [
        [name, *(f"{each.mean():.1f}" for each in own), shown_mean(own), shown_mean(last - own, "+")]
        for name, (own, *_) in results.items()
    ]
    return markdown_table([title, *conditions, "Mean", "Lead of the last"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="default", help="a name or a folder")
    parser.add_argument("--also", type=Path, action="append", default=[], metavar="BUNDLE")
    parser.add_argument("--table", action="append", choices=Benchmark.TABLES, help="default: all")
    parser.add_argument("--vectors", metavar="NETWORK", help="for the table `arrays`, such as microsoft/resnet-50")
    parser.add_argument("--tasks", type=int, default=TASKS, help="for each set and kind")
    parser.add_argument(
        "--c", type=int, nargs="+", default=[100], help=f"of logistic regression: try {C_GRID} on validation sets"
    )
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn, of one example a class
    benchmark = Benchmark(options)
    for table in options.table or Benchmark.TABLES:
        for text in getattr(benchmark, table)():
            print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
