"""What a head says of a pile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, eq=False)
class Scores:
    """Probabilities for T targets and N classes, before and after the pile is read. If it is not, they are the same."""

    before: np.ndarray  # [T, N]
    after: np.ndarray  # [T, N]
    unknown_before: np.ndarray | None  # [T]
    unknown: np.ndarray | None  # [T]
    nearest: np.ndarray  # [T, NEAREST]: support rows, or NOBODY
    maps: np.ndarray | None = None  # [T, rows, columns]
    summaries: np.ndarray | None = None  # [T]: what `Head.revise` needs of each target, or 0 if it is certain

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns()}
        return replace(parts[0], **joined)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def at(self, places: np.ndarray) -> "Scores":
        """Those of some of the targets."""
        return replace(self, **{name: values[places] for name, values in self.columns().items()})

    def make_certain(self, place: int, class_number: int) -> None:
        """For a target that is one of the examples."""
        for name, values in self.columns().items():
            if name != "nearest":
                values[place] = np.arange(values.shape[1]) == class_number if values.ndim == 2 else 0

    def without(self, column: int) -> "Scores":
        """Count that class's probability as `unknown`, and share the rest out among the other classes."""
        before, unknown_before = _without(column, self.before, self.unknown_before)
        after, unknown = _without(column, self.after, self.unknown)
        return replace(self, before=before, after=after, unknown_before=unknown_before, unknown=unknown)


def _without(column: int, probabilities: np.ndarray, unknown: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    others = np.delete(probabilities, column, axis=1).astype(float) + LEAST_PROBABILITY
    known = others.sum(1) * (1 if unknown is None else 1 - unknown)
    return others / others.sum(1, keepdims=True), (1 - known).clip(0, 1)
