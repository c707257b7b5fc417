"""Choose a model's temperature and guard on validation sets, and print them for its config.

python -m benchmarks.default_model.guard WORK/bundles/default --data WORK/validation --wide WORK/wide
"""

import argparse
import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import handful
from benchmarks import accuracy_tasks as tasks
from benchmarks.accuracy_report import calibration_error
from benchmarks.default_model.ablation import learner_of
from handful_training.critics.guard import SHARPENING_TERMS, Guard, TaskStatistics
from handful_training.data.episodes import NO_CLASS
from handful_training.data.sets import find_sets
from handful_training.parts.task import Prediction

SHARES = np.linspace(0, 1, 11).round(1).tolist()
OUTLIER_COSINES = np.arange(-0.1, 0.3, 0.0125).round(4).tolist()
MAX_CONFIDENCE = 1 - 1e-5
MEMBERS_COST = 2
"""The cost of flagging a member, where missing a stranger costs 1."""


class Cell(NamedTuple):
    """The uncorrected answers to tasks of one shape on one set, one after another."""

    prediction: Prediction
    statistics: TaskStatistics
    truth: Tensor

    def accuracy(self, guard: Guard) -> float:
        return (guard.revise(self.prediction, self.statistics).after.argmax(1) == self.truth).float().mean().item()

    def confidence_and_correctness(self, guard: Guard, temperature: float) -> tuple[Tensor, Tensor]:
        """Each target's confidence, and whether its label is right."""
        confidence, labels = (guard.revise(self.prediction, self.statistics).after / temperature).softmax(1).max(1)
        return confidence, labels == self.truth

    def unknown_error(self, guard: Guard) -> float:
        flagged, is_stranger = guard.revise(self.prediction, self.statistics).unknown > 0, self.truth == NO_CLASS
        return ((flagged != is_stranger) * torch.where(is_stranger, 1, MEMBERS_COST)).float().mean().item()


Shapes = dict[str, list[Cell]]
"""By the shape of the tasks, a cell for each set."""


@torch.no_grad()
def answer(model: handful.Model, cases: Iterable[tasks.Case]) -> Shapes:
    learner = learner_of(model, {"critic": {"guard": None}})
    embed = cache(lambda images: torch.from_numpy(model.pipeline.encoder.embed(images.sources)))
    by_shape: Shapes = {}
    for case in cases:
        cells = []
        for task in case.episodes:
            rows, labels = embed(case.images), functional.one_hot(torch.from_numpy(task.support_labels))
            weights, targets = learner.critic_inputs(
                learner.adapt(rows[task.support], labels.float()), rows[task.target]
            )
            statistics = TaskStatistics.of(targets.context, targets.batch.features)
            cells.append(Cell(learner.critic(weights, targets), statistics, torch.from_numpy(task.target_labels)))
        by_shape.setdefault(case.condition, []).append(_joined(cells))
    return by_shape


def _joined(cells: Sequence[Cell]) -> Cell:
    predictions, statistics_by_task, truths = zip(*cells, strict=True)
    prediction = Prediction(*(torch.cat(parts) for parts in zip(*(each[:4] for each in predictions), strict=True)))
    statistics = TaskStatistics(
        *(torch.cat(parts) if parts[0].ndim else parts[0] for parts in zip(*statistics_by_task, strict=True))
    )
    return Cell(prediction, statistics, torch.cat(truths))


def choose(grid: Shapes, outlier_piles: Shapes) -> tuple[Guard, float]:
    guard = Guard(sharpening=(0,) * SHARPENING_TERMS)

    def changed(**settings: object) -> Guard:
        return guard.model_copy(update=settings)

    trials = [changed(two_example_weight=share) for share in SHARES]
    guard = max(trials, key=lambda trial: sum(cell.accuracy(trial) for cell in grid[tasks.grid_name(2, 1)]))
    trials = [changed(outlier_cosine=cosine, outlier_slope=share) for cosine, share in product(OUTLIER_COSINES, SHARES)]
    guard = min(trials, key=lambda trial: sum(cell.unknown_error(trial) ** 2 for (cell,) in outlier_piles.values()))
    *sharpening, log_sharpness = _likeliest_sharpening(guard, grid)
    return changed(sharpening=tuple(round(each, 3) for each in sharpening)), round(math.exp(-log_sharpness), 3)


def _likeliest_sharpening(guard: Guard, grid: Shapes) -> list[float]:
    """The terms' weights, and then a constant's, under which the confidence best predicts which labels are right.

    Every shape counts alike. A set counts by the root of its accuracy, since nobody keeps a model that guesses.
    """
    samples = []
    for cells in grid.values():
        roots = [cell.accuracy(guard) ** 0.5 for cell in cells]
        for cell, root in zip(cells, roots, strict=True):
            logits = guard.revise(cell.prediction, cell.statistics).after
            terms = functional.pad(guard.sharpening_terms(logits, cell.statistics), (0, 1), value=1)
            samples.append((logits, terms, (logits.argmax(1) == cell.truth).float(), root / sum(roots)))
    weights = torch.zeros(SHARPENING_TERMS + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def cross_entropy() -> Tensor:
        optimizer.zero_grad()
        total = torch.zeros(())
        for logits, terms, is_right, weight in samples:
            confidence = (logits * (terms @ weights).exp()[:, None]).softmax(1).amax(1).clamp(max=MAX_CONFIDENCE)
            total = total + weight * functional.binary_cross_entropy(confidence, is_right)
        total.backward()
        return total

    optimizer.step(cross_entropy)
    return weights.tolist()


def show(grid: Shapes, outlier_piles: Shapes) -> None:
    guard, temperature = choose(grid, outlier_piles)
    print(f"[critic]\ntemperature = {temperature}\n\n[critic.guard]")
    for name, value in guard.model_dump(
        mode="json", exclude={"trained_ways", "many_class_discount", "unknown_shift"}
    ).items():
        print(f"{name} = {value}")
    print("\n# Accuracy, the critic's gain, calibration error")
    for shape, cells in grid.items():
        confidence, is_right = map(
            torch.cat, zip(*(cell.confidence_and_correctness(guard, temperature) for cell in cells), strict=True)
        )
        alone = torch.cat([cell.prediction.before.argmax(1) == cell.truth for cell in cells]).float().mean()
        accuracy, error = is_right.float().mean(), calibration_error(confidence.numpy(), is_right.numpy())
        print(f"# {shape}: {accuracy:.1%}, {accuracy - alone:+.1%}, {error:.3f}")
    for pile, (cell,) in outlier_piles.items():
        print(f"# Error of `unknown`, {pile}: {cell.unknown_error(guard):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", help="a name or a folder")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--wide", type=Path, help="sets of many small classes; SET-all stands in for SET")
    parser.add_argument("--tasks", type=int, default=40, help="for each set and small shape")
    options = parser.parse_args()

    model = handful.load(options.bundle, cache=True)
    sets = tasks.sets_in(options.data)
    grid, outlier_piles = (answer(model, draw(sets, options.tasks)) for draw in (tasks.grid_cases, tasks.foreign_cases))
    if options.wide:
        pool = {
            each.name.removesuffix("-all"): each for each in [*sets, *map(tasks.Images.of, find_sets(options.wide))]
        }
        grid |= answer(model, tasks.widest_cases(list(pool.values()), options.tasks))
    show(grid, outlier_piles)


if __name__ == "__main__":
    main()
