"""What the user asks of `handful-train evaluate`. The command reads this without waiting for torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from handful.core.errors import SettingsError
from handful_training.data.episodes import TASKS, Mix


class Baseline(StrEnum):
    LOGISTIC = "logistic"
    TIM = "tim"
    CENTROID = "centroid"


@dataclass(frozen=True)
class EvaluationRequest:
    """Whatever is left unset follows a model that is tied to one task shape, or else the benchmark."""

    ways: int | None = None
    shots: Sequence[int] = ()
    mixes: Sequence[Mix] = ()
    targets: int | None = None
    """The number of targets in a whole task."""
    tasks: int = TASKS
    seed: int = 0
    sets: Sequence[str] = ()
    baselines: Sequence[Baseline] = tuple(Baseline)
    piles: bool = False
    """Score the kinds of real pile, and not tidy tasks."""

    def __post_init__(self) -> None:
        if self.piles and (self.ways or self.shots or self.mixes or self.targets):
            raise SettingsError("--piles draws tasks of its own shapes: leave out --ways, --shots, --mix and --targets")
