"""The queue's results as Markdown."""

from typing import Any

import numpy as np

from handful_training.evaluation.report import estimate

HEADER = ["Config", "Tested on", "Updates", "Minutes", "Accuracy, %", "Paired difference", "Hardware"]


def tables(results: dict[str, Any]) -> str:
    done = {}
    notes = []
    for key, result in results["jobs"].items():
        if "accuracies" in result:
            done[key] = result
        elif "output" in result:
            notes.append(f"`{key}`, {result['status']} ({result['hardware']}):\n\n```\n{result['output'].strip()}\n```")
        else:
            progress = f", at {result['updates']:,} of {result['of']:,} updates" if "updates" in result else ""
            notes.append(f"`{key}`: {result['status']}{progress}.")
    rows = [HEADER, ["---"] * len(HEADER), *(_row(name, done) for name in done)]
    warning = "A rehearsal on the CPU: these figures mean nothing." if results["rehearsal"] else ""
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows) if done else ""
    return "\n\n".join(filter(None, [warning, table, *notes]))


def _row(name: str, done: dict[str, dict[str, Any]]) -> list[str]:
    result, difference = done[name], ""
    if (reference := done.get(result["reference"])) and _tested(result) == _tested(reference):
        gap = estimate(_by_task(result) - _by_task(reference))
        difference = f"{gap['mean']:+.2f} ± {gap['interval']:.2f} against `{result['reference']}`"
    accuracy = estimate(_by_task(result))
    return [
        f"`{name}`",
        ", ".join(result["accuracies"]),
        f"{result['updates']:,}",
        f"{result['seconds'] / 60:.1f}",
        f"{accuracy['mean']:.2f} ± {accuracy['interval']:.2f}",
        difference,
        result["hardware"],
    ]


def _tested(result: dict[str, Any]) -> dict[str, int]:
    return {name: len(tasks) for name, tasks in result["accuracies"].items()}


def _by_task(result: dict[str, Any]) -> np.ndarray:
    return np.mean(list(result["accuracies"].values()), axis=0)
