"""The queue's results as Markdown."""

from collections import defaultdict
from typing import Any

import numpy as np

from handful_training.evaluation.report import estimate

HEADER = ["Run", "Seeds", "Tested on", "Updates", "Minutes", "Accuracy, %", "Paired difference", "Hardware"]

Seeds = dict[int, dict[str, Any]]


def tables(results: dict[str, Any]) -> str:
    done: dict[str, Seeds] = defaultdict(dict)
    notes = []
    for key, result in results["jobs"].items():
        if "accuracies" in result:
            done[result["name"]][result["seed"]] = result
        elif "output" in result:
            notes.append(f"`{key}`, {result['status']} ({result['hardware']}):\n\n```\n{result['output'].strip()}\n```")
        else:
            progress = f", at {result['updates']:,} of {result['of']:,} updates" if "updates" in result else ""
            notes.append(f"`{key}`: {result['status']}{progress}.")
    rows = [HEADER, ["---"] * len(HEADER), *(_row(name, done) for name in done)]
    warning = "A rehearsal on the CPU: these figures mean nothing." if results["rehearsal"] else ""
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows) if done else ""
    return "\n\n".join(filter(None, [warning, table, *notes]))


def _row(name: str, done: dict[str, Seeds]) -> list[str]:
    """Intervals are over tasks. Each seed's own difference stands beside the mean, since seeds differ by more."""
    seeds = done[name]
    first = seeds[min(seeds)]
    theirs = done.get(first["reference"], {}) if first["reference"] != name else {}
    paired = [seed for seed in sorted(seeds.keys() & theirs) if _tested(seeds[seed]) == _tested(theirs[seed])]
    accuracy, difference = estimate(np.mean([_by_task(result) for result in seeds.values()], axis=0)), ""
    if gaps := [_by_task(seeds[seed]) - _by_task(theirs[seed]) for seed in paired]:
        gap = estimate(np.mean(gaps, axis=0))
        by_seed = f" ({', '.join(f'{each.mean():+.2f}' for each in gaps)})" if len(gaps) > 1 else ""
        difference = f"{gap['mean']:+.2f} ± {gap['interval']:.2f}{by_seed} against `{first['reference']}`"
    return [
        f"`{name}`",
        str(len(seeds)),
        ", ".join(first["accuracies"]),
        f"{first['updates']:,}",
        f"{np.mean([result['seconds'] for result in seeds.values()]) / 60:.1f}",
        f"{accuracy['mean']:.2f} ± {accuracy['interval']:.2f}",
        difference,
        first["hardware"],
    ]


def _tested(result: dict[str, Any]) -> dict[str, int]:
    return {name: len(tasks) for name, tasks in result["accuracies"].items()}


def _by_task(result: dict[str, Any]) -> np.ndarray:
    return np.mean(list(result["accuracies"].values()), axis=0)
