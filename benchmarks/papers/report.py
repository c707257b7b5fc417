"""The results as Markdown tables."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

from benchmarks.figures import low_frequency_share
from benchmarks.papers.plan import EXPERIMENTS, Job
from handful_training.evaluation.conditioning import Conditioning
from handful_training.evaluation.report import estimate
from handful_training.export.card import markdown_table

HEADER = (
    "Run",
    "Seeds",
    "Seen sets",
    "Against the first",
    "Unseen sets",
    "Against the first",
    "Set read from the encoding",
    "Gate spread",
    "Gates from another set",
    "From the same set",
    "Smooth energy",
)
Result = dict[str, Any]


def tables(folder: Path) -> Iterator[str]:
    for name, experiment in EXPERIMENTS.items():
        runs = {
            run: {seed: _read(path) for seed in range(experiment.seeds) if (path := _path(folder, name, run, seed))}
            for run in experiment.runs
        }
        if runs := {run: seeds for run, seeds in runs.items() if seeds}:
            first = next(iter(runs.values()))
            record = next(iter(first.values()))
            train = record["config"]["train"]
            budget = f"{train['epochs'] * train['updates_per_epoch']:,} updates of {train['tasks_per_update']} tasks"
            yield f"## {name}: {budget}, {record['hardware']}, {record['scored_part']} classes"
            yield markdown_table(HEADER, ([run, *_cells(seeds, first)] for run, seeds in runs.items()))


def with_interval(values: np.ndarray, sign: str = "") -> str:
    """Of `values` [seeds, tasks]: the 95% intervals over tasks and, by Student's t, over seeds, added in squares."""
    interval = estimate(values.mean(0))["interval"]
    if (seeds := len(values)) > 1:
        interval = np.hypot(interval, stats.t.ppf(0.975, seeds - 1) * stats.sem(values.mean(1)))
    return f"{values.mean():{sign}.1f} ± {interval:.1f}"


def _path(folder: Path, experiment: str, run: str, seed: int) -> Path | None:
    path = folder / f"{Job(experiment, run, seed).name}.npz"
    return path if path.exists() else None


def _read(path: Path) -> Result:
    with np.load(path) as arrays:
        return {**json.loads(arrays["record"].item()), **arrays}


def _cells(seeds: dict[int, Result], first: dict[int, Result]) -> Iterator[str]:
    results = list(seeds.values())
    seen = np.array(results[0]["seen"])
    leads = [
        seeds[seed]["accuracy"] - first[seed]["accuracy"] for seed in seeds if seed in first and seeds is not first
    ]

    def over(sets: np.ndarray, by_seed: list[np.ndarray], sign: str = "+") -> str:
        return with_interval(np.stack(by_seed)[:, sets].mean(1), sign) if by_seed and sets.any() else ""

    yield str(len(seeds))
    for sets in (seen, ~seen):
        yield over(sets, [each["accuracy"] for each in results], sign="")
        yield over(sets, leads)
    if "encodings" not in results[0]:
        yield from [""] * len(HEADER[HEADER.index("Set read from the encoding") :])
        return
    yield f"{np.mean([_set_accuracy(each['encodings'][seen]) for each in results]):.1%}"
    yield f"{np.mean([each['gate_spread'] for each in results]):.3f}"
    for donor in ("from_other_set", "from_same_set"):
        yield over(seen, [each[donor] - each["accuracy"] for each in results])
    shares = [_smoothness(each["encodings"][n], each["accuracy"][n]) for each in results for n in np.flatnonzero(~seen)]
    yield f"{np.mean(shares):.0%}" if shares else ""


def _set_accuracy(encodings: np.ndarray) -> float:
    sets = torch.arange(len(encodings)).repeat_interleave(encodings.shape[1])
    return Conditioning(torch.from_numpy(encodings).flatten(0, 1), torch.empty(0), sets).set_accuracy()


def _smoothness(encodings: np.ndarray, accuracies: np.ndarray) -> float:
    return low_frequency_share(torch.from_numpy(encodings), torch.from_numpy(accuracies[: len(encodings)]))
