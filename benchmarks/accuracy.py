"""Score handful beside easyfsl's methods, logistic regression and ridge regression, on seeded tasks.

    pip install -e '.[dev]' easyfsl
    python -m benchmarks.accuracy --data FOLDER_OF_SETS --work DIR [--table T]... [--model M]... [--peer P]...

"Our views" are the first model's. Answers are kept in DIR, so a second run scores only what is new.
"""

import argparse
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.model_selection import ParameterGrid

import handful
from benchmarks import accuracy_methods as methods
from benchmarks import accuracy_report as report
from benchmarks import accuracy_tasks as tasks
from benchmarks.accuracy_methods import BALANCED, PEERS, SIGLIP, SMALL, VIEWS, Answer, Method, Peer
from handful.core.files import replacing
from handful_training.data.episodes import TASKS

LOGISTIC = f"{BALANCED}, {SMALL}"
PICTURED = ["PT-MAP", LOGISTIC, f"TIM, {SMALL}", f"TIM, {SIGLIP}", f"TIM, {VIEWS}"]


def score(name: str, method: Method, cases: Iterable[tasks.Case], work: Path) -> report.Scored:
    scored: report.Scored = {}
    for case in cases:
        parts = [part for task in case.episodes for part in (task.support, task.support_labels, task.target)]
        key = hashlib.sha256(method.identity.encode() + case.images.digest + b"".join(each.tobytes() for each in parts))
        path = work / f"{key.hexdigest()[:24]}.npy"
        if not path.exists():
            print(f"{name}: {case.images.name}, {case.condition}", file=sys.stderr)
            with replacing(path) as draft, draft.open("wb") as file:
                np.save(file, np.concatenate([method.answer(case, task) for task in case.episodes], axis=1))
        ends = np.cumsum([len(task.target) for task in case.episodes])
        answers = [Answer(*columns) for columns in np.split(np.load(path), ends[:-1], axis=1)]
        truths = [task.target_labels for task in case.episodes]
        scored.setdefault(case.condition, {})[case.images.name] = list(zip(answers, truths, strict=True))
    return scored


class Benchmark:
    """Each of `TABLES` is a method that gives Markdown."""

    TABLES = ("main", "shapes", "unknown", "lopsided", "bursts", "foreign", "grid")

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.sets = tasks.sets_in(options.data)
        models = [handful.load(name, cache=True) for name in options.model or ["default", "fast", "accurate"]]
        self.first_model, self.first = models[0], f"`{models[0].name}`"
        # The first model stands last in each table, where its lead is given.
        self.models = {f"`{model.name}`": methods.through_public_call(model) for model in reversed(models)}
        self.reading = cache(self._reading)

    def main(self) -> Iterator[str]:
        peers = self._peers([] if self.options.no_peers else self.options.peer or PEERS)
        scores = self._score(tasks.main_cases, peers | self.models)
        yield from (report.main_table(scores), report.set_table(scores))
        yield from (f"{name}\n\n{report.critic_table(scores[name])}" for name in self.models)
        if self.options.picture:
            report.draw({name: scores[name] for name in [*PICTURED, self.first]}, self.options.picture)

    def shapes(self) -> Iterator[str]:
        yield report.shape_table(self._score(tasks.shape_cases, self._peers([LOGISTIC]) | self._first()))

    def unknown(self) -> Iterator[str]:
        yield report.unknown_table(*self._score(tasks.stranger_cases, self._first() | self._peers([LOGISTIC])).values())

    def lopsided(self) -> Iterator[str]:
        scores = self._score(tasks.lopsided_cases, self._first(), self.options.work)
        yield report.lopsided_table(scores[self.first])

    def bursts(self) -> Iterator[str]:
        yield report.burst_table(self._score(tasks.burst_cases, self.models, self.options.work))

    def foreign(self) -> Iterator[str]:
        yield report.foreign_table(self._score(tasks.foreign_cases, self.models))

    def grid(self) -> Iterator[str]:
        yield report.grid_table(self._score(tasks.grid_cases, self.models))

    def tune(self) -> Iterator[str]:
        for name in self.options.peer or [name for name, peer in PEERS.items() if peer.grid]:
            trials = {str(each): PEERS[name].with_settings(**each) for each in ParameterGrid(PEERS[name].grid)}
            scores = self._score(tasks.main_cases, {trial: self._method(peer) for trial, peer in trials.items()})
            yield f"{name}\n\n{report.main_table(scores)}"

    def _first(self) -> dict[str, Method]:
        return {self.first: self.models[self.first]}

    def _peers(self, names: Iterable[str]) -> dict[str, Method]:
        return {name: self._method(PEERS[name]) for name in names}

    def _method(self, peer: Peer) -> Method:
        return peer.method(self.reading(peer.reads))

    def _reading(self, name: str) -> methods.Reading:
        if name == VIEWS:
            return methods.AllViews(self.first_model)
        return methods.ClassToken(name, self.options.peer_precision, self.options.work)

    def _score(
        self, draw: Callable[..., Iterable[tasks.Case]], compared: dict[str, Method], *more: Path
    ) -> dict[str, report.Scored]:
        cases: Sequence[tasks.Case] = list(draw(self.sets, self.options.tasks, *more))
        return {name: score(name, method, cases, self.options.work) for name, method in compared.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--table", action="append", choices=Benchmark.TABLES, help="default: all")
    parser.add_argument("--model", action="append", help="a name or a folder (default: default, fast, accurate)")
    parser.add_argument("--peer", action="append", choices=PEERS, help="in the main table (default: all)")
    parser.add_argument("--no-peers", action="store_true", help="leave them out of the main table")
    parser.add_argument("--peer-precision", choices=["float32", "int8"], default="int8", help="of their trunks")
    parser.add_argument("--tasks", type=int, default=TASKS, help="for each set and main condition")
    parser.add_argument("--picture", type=Path, help="draw the main table into this file")
    parser.add_argument("--tune", action="store_true", help="only try the peers' settings: give it validation sets")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    benchmark = Benchmark(options)
    for table in ["tune"] if options.tune else options.table or Benchmark.TABLES:
        for text in getattr(benchmark, table)():
            print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
