"""Simulate a person who labels piles from nothing, with a Project and with other strategies.

    pip install -e '.[dev]' scikit-activeml
    python -m benchmarks.labelling labels|rare|interval --data FOLDER_OF_SETS --work DIR [--runs N]

DIR keeps each set's features and each run's outcome, so a second call does only what is new. Empty it after a change.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import handful
from benchmarks.labelling_piles import Pile, project_over, read_pile, rows_of
from benchmarks.labelling_strategies import REFERENCE, ROUND, STRATEGIES, answer, labels_of
from handful.core import intervals as scores
from handful.core.files import write_whole

GOAL = 0.95
RARE_WITHIN = 60
AUDIT, AUDITED_PILE = 50, 300
BEFORE_AUDIT, AFTER_AUDIT = 30, 40
RESAMPLES = 2000


def labels_needed(strategy: str, pile: Pile, model: handful.Model, seed: int) -> int:
    """Until the person's labels and the model's together are right for 95% of the pile."""
    pile = pile.sample(seed)
    rounds = STRATEGIES[strategy](pile, model, seed)
    return next((len(labelled) for labelled, labels in rounds if np.mean(labels() == pile.truth) >= GOAL), len(pile))


def finds_rare_class(strategy: str, pile: Pile, model: handful.Model, seed: int) -> bool:
    pile, rare = pile.with_rare_class(seed)
    rounds = islice(STRATEGIES[strategy](pile, model, seed), RARE_WITHIN // ROUND)
    return any(rare in pile.truth[labelled] for labelled, _ in rounds)


def estimates(pile: Pile, model: handful.Model, seed: int) -> list[dict[str, float]]:
    """Beside the truth: right after an audit, and again after more suggestions are labelled."""
    pile, found = pile.sample(seed).part(np.s_[:AUDITED_PILE]), []
    with project_over(pile, model) as project:
        for is_first, count in ((True, BEFORE_AUDIT), (False, AFTER_AUDIT)):
            for _ in range(count // ROUND):
                answer(project, pile, project.suggest(ROUND))
            if is_first:
                answer(project, pile, project.audit(AUDIT, seed=seed))
            is_right = np.delete(labels_of(project, pile) == pile.truth, rows_of(project.labels))
            found.append(asdict(project.estimate()) | {"truth": float(is_right.mean())})
    return found


def report_labels(measure: Callable[[str, Callable], np.ndarray], strategies: list[str], sets: list[str]) -> None:
    """The ratio's interval comes from resampling each set's runs."""
    reference = measure(f"labels {REFERENCE}", partial(labels_needed, REFERENCE))
    draws = np.random.default_rng(0).integers(reference.shape[1], size=(RESAMPLES, *reference.shape))
    print_header("Strategy", *sets, "Sum", "Of the reference")
    for strategy in strategies:
        needed = measure(f"labels {strategy}", partial(labels_needed, strategy))
        ours, theirs = (np.take_along_axis(runs[None], draws, 2).sum((1, 2)) for runs in (needed, reference))
        low, high = np.quantile(ours / theirs, [0.025, 0.975])
        means = [f"{mean:.0f}" for mean in (*needed.mean(1), needed.mean(1).sum())]
        interval = f" ({low:.2f} to {high:.2f})" if low < high else ""
        print_row(strategy, *means, f"{needed.sum() / reference.sum():.2f}{interval}")


def report_rare(measure: Callable[[str, Callable], np.ndarray], strategies: list[str], sets: list[str]) -> None:
    print_header("Strategy", *sets, "All")
    for strategy in strategies:
        found = measure(f"rare {strategy}", partial(finds_rare_class, strategy))
        print_row(strategy, *(f"{runs.sum()}/{len(runs)}" for runs in found), share(found))


def report_interval(measure: Callable[[str, Callable], np.ndarray]) -> None:
    print_header("When", "Runs", "Holds the truth", "Mean width", "Mean error")
    runs = measure("interval", estimates).reshape(-1, 2)
    for when, found in zip(("after the audit", f"{AFTER_AUDIT} suggestions later"), runs.T, strict=True):
        accuracy, low, high, truth = (np.array([r[key] for r in found]) for key in ("accuracy", "low", "high", "truth"))
        holds = share((low <= truth) & (truth <= high))
        print_row(when, str(len(found)), holds, f"{np.mean(high - low):.1%}", f"{np.mean(accuracy - truth):+.1%}")


def share(flags: np.ndarray) -> str:
    return scores.describe(scores.accuracy(int(flags.sum()), flags.size))


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        write_whole(path, json.dumps(compute()).encode())
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=["labels", "rare", "interval"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default="default")
    parser.add_argument("--runs", type=int, default=3, help="for each set")
    parser.add_argument("--strategy", action="append", choices=STRATEGIES, help="default: all")
    options = parser.parse_args()

    model = handful.load(options.model, cache=True)
    piles = {path.name: read_pile(path, model, options.work) for path in sorted(options.data.glob("*/"))}

    def measure(title: str, run: Callable[[Pile, handful.Model, int], Any]) -> np.ndarray:
        """[sets, runs, ...]"""
        folder, seeds = options.work / model.model_id / title, range(options.runs)
        return np.array(
            [
                [kept(folder / f"{name}-{seed}.json", partial(run, pile, model, seed)) for seed in seeds]
                for name, pile in piles.items()
            ]
        )

    if options.question == "interval":
        report_interval(measure)
    else:
        report = report_labels if options.question == "labels" else report_rare
        report(measure, options.strategy or list(STRATEGIES), list(piles))


if __name__ == "__main__":
    main()
