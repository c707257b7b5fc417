"""Each task's score, and from those the means and 95% intervals, as JSON and as tables."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from handful.render.text import aligned

if TYPE_CHECKING:  # Training imports this module, and need not wait for scikit-learn.
    from handful_training.evaluation.protocols import EvaluationProtocol

Z_95 = 1.96


class Accuracies(NamedTuple):
    """The protocol's measure in %, one for each task."""

    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class ConditionScores:
    set: str
    classes: int
    labels: dict[str, object]
    """Its `shots` and `mix`, or its `kind` of pile."""
    accuracies: dict[str, Accuracies]
    """By model."""


@dataclass(frozen=True)
class Report:
    protocol: "EvaluationProtocol"
    has_critic: dict[str, bool]
    """By model, with the baselines last."""
    baselines: list[str]
    conditions: list[ConditionScores]

    def overall(self) -> dict[str, Accuracies]:
        """The mean over the conditions, task by task: they share a seed, so their errors are not independent."""
        return {
            name: Accuracies(*np.mean([each.accuracies[name] for each in self.conditions], axis=0))
            for name in self.has_critic
        }

    def to_json(self) -> dict[str, Any]:
        conditions = [
            {"set": each.set, "classes": each.classes, **each.labels, "models": self._estimates(each.accuracies)}
            for each in self.conditions
        ]
        return {"protocol": asdict(self.protocol), "conditions": conditions, "mean": self._estimates(self.overall())}

    def __str__(self) -> str:
        names, measure = list(self.has_critic), self.protocol.measure
        by_condition: list[list[object]] = [["set", *self.conditions[0].labels, *names]]
        for each in self.conditions:
            cells = [_shown(estimate(each.accuracies[name].after)) for name in names]
            by_condition.append([each.set, *each.labels.values(), *cells])

        references = [*self.baselines, names[0]] if len(names) > len(self.baselines) + 1 else self.baselines
        overall = [["mean of all", measure, "before critic", "critic's gain", *(f"vs {n}" for n in references)]]
        for name, scores in self._estimates(self.overall()).items():
            critic = [_shown(scores["before_critic"]), _shown(scores["critic_gain"], "+")]
            leads = ["-" if other == name else _shown(scores["against"][other], "+") for other in references]
            overall.append([name, _shown(scores[self._key]), *(critic if self.has_critic[name] else "--"), *leads])

        caption = f"Scores are {measure} in %, with 95% intervals; differences are paired. {self.protocol.caption}."
        return "\n".join([*aligned(by_condition), "", *aligned(overall), "", caption])

    @property
    def _key(self) -> str:
        return self.protocol.measure.lower().replace("-", "_")

    def _estimates(self, scores: dict[str, Accuracies]) -> dict[str, dict[str, Any]]:
        return {
            name: {
                self._key: estimate(own.after),
                "before_critic": estimate(own.before),
                "critic_gain": estimate(own.after - own.before),
                "against": {other: estimate(own.after - scores[other].after) for other in scores if other != name},
            }
            for name, own in scores.items()
        }


def estimate(values: np.ndarray) -> dict[str, float]:
    """The mean, and half the width of its 95% interval."""
    return {"mean": float(values.mean()), "interval": float(Z_95 * values.std(ddof=1) / np.sqrt(len(values)))}


def _shown(value: dict[str, float], sign: str = "") -> str:
    return f"{value['mean']:{sign}.2f} ± {value['interval']:.2f}"
