"""Each task's accuracy, and from those the means and 95% intervals, as JSON and as tables."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from handful.render.text import aligned
from handful_training.data.episodes import Mix

Z_95 = 1.96


class Accuracies(NamedTuple):
    """In %, one for each task."""

    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class EvaluationProtocol:
    ways: int
    shots: tuple[int, ...]
    mixes: tuple[Mix, ...]
    targets: int
    tasks: int
    seed: int


@dataclass(frozen=True)
class ConditionScores:
    set: str
    classes: int
    shots: int
    mix: Mix
    accuracies: dict[str, Accuracies]
    """By model."""


@dataclass(frozen=True)
class Report:
    protocol: EvaluationProtocol
    has_critic: dict[str, bool]
    """By model, with the baseline last."""
    conditions: list[ConditionScores]

    def overall(self) -> dict[str, Accuracies]:
        """The mean over the conditions, task by task: they share a seed, so their errors are not independent."""
        return {
            name: Accuracies(*np.mean([each.accuracies[name] for each in self.conditions], axis=0))
            for name in self.has_critic
        }

    def to_json(self) -> dict[str, Any]:
        conditions = [
            {"set": each.set, "classes": each.classes, "shots": each.shots, "mix": each.mix}
            | {"models": _estimates(each.accuracies)}
            for each in self.conditions
        ]
        return {"protocol": asdict(self.protocol), "conditions": conditions, "mean": _estimates(self.overall())}

    def __str__(self) -> str:
        names = list(self.has_critic)
        by_condition: list[list[object]] = [["set", "shots", "mix", *names]]
        for each in self.conditions:
            cells = [_shown(estimate(each.accuracies[name].after)) for name in names]
            by_condition.append([each.set, each.shots, each.mix, *cells])

        references = [names[-1], names[0]] if len(names) > 2 else [names[-1]]
        overall = [["mean of all", "accuracy", "before critic", "critic's gain", *(f"vs {n}" for n in references)]]
        for name, scores in _estimates(self.overall()).items():
            critic = [_shown(scores["before_critic"]), _shown(scores["critic_gain"], "+")]
            leads = ["-" if other == name else _shown(scores["against"][other], "+") for other in references]
            overall.append([name, _shown(scores["accuracy"]), *(critic if self.has_critic[name] else "--"), *leads])

        protocol = self.protocol
        caption = (
            f"Accuracy in %, with 95% intervals; differences are paired. {protocol.ways} ways, {protocol.targets} "
            f"targets, {protocol.tasks} tasks a row, seed {protocol.seed}."
        )
        return "\n".join([*aligned(by_condition), "", *aligned(overall), "", caption])


def estimate(values: np.ndarray) -> dict[str, float]:
    """The mean, and half the width of its 95% interval."""
    return {"mean": float(values.mean()), "interval": float(Z_95 * values.std(ddof=1) / np.sqrt(len(values)))}


def _estimates(accuracies: dict[str, Accuracies]) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "accuracy": estimate(own.after),
            "before_critic": estimate(own.before),
            "critic_gain": estimate(own.after - own.before),
            "against": {other: estimate(own.after - accuracies[other].after) for other in accuracies if other != name},
        }
        for name, own in accuracies.items()
    }


def _shown(value: dict[str, float], sign: str = "") -> str:
    return f"{value['mean']:{sign}.2f} ± {value['interval']:.2f}"
