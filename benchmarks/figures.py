"""The two papers' figures, drawn from training runs on classes that they have not seen.

python benchmarks/figures.py critic RUN --data DIR --out critic.png
python benchmarks/figures.py fourier CAML_RUN ARML_RUN --data DIR --only SET --out fourier.png
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from torch import Tensor

from handful.core import terminal
from handful.core.errors import ModelError, TaskError
from handful.core.files import writing
from handful.core.settings import Settings
from handful_training.critics.sca import SelfCritic
from handful_training.data.episodes import Mix, episodes
from handful_training.data.inputs import read_pool
from handful_training.data.sets import find_sets, usable
from handful_training.evaluation.candidates import load_candidate
from handful_training.evaluation.conditioning import accuracy_under, measure_conditioning
from handful_training.evaluation.measure import unseen_classes
from handful_training.inner.base import descend
from handful_training.model.learner import Learner
from handful_training.parts.task import TaskTensors
from handful_training.runs.run import Run

# SCA's four cases, by the two highest probabilities before the critic.
CASES = {
    "Two leaders, 20 points apart": (0.58, 0.38),
    "Two tied leaders": (0.48, 0.48),
    "A lone leader": (0.7, 0.1),
    "Two leaders, 10 points apart": (0.53, 0.43),
}
CRITIC_STEPS = 5
NEIGHBOURS = 5
LOW_FREQUENCIES = 0.1

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
PathOption = Annotated[Path, typer.Option()]
OnlyOption = Annotated[str | None, typer.Option(metavar="SET", help="Draw tasks from this set of the data.")]


class Subject(NamedTuple):
    method: str
    learner: Learner


@app.command()
def critic(run: Path, data: PathOption, out: PathOption, only: OnlyOption = None, tasks: int = 300) -> None:
    """One target's probabilities before and after steps on its own critic value."""
    learner = load(run).learner
    if not isinstance(learner.critic, SelfCritic):
        raise ModelError(f'{run} has no SCA critic: give a run whose critic.kind is "sca"')
    drawn = unseen_tasks([run], learner, data, only, tasks)
    with torch.no_grad():
        leaders = torch.stack([learner.predict(adapted(learner, task), task.target).before for task in drawn])
    leaders = leaders.softmax(-1).topk(2).values

    figure = Figure(figsize=(11, 2.9), layout="constrained")
    for axes, (title, wanted) in zip(figure.subplots(1, len(CASES), sharey=True), CASES.items(), strict=True):
        number, target = divmod(int((leaders - torch.tensor(wanted)).norm(dim=-1).argmin()), leaders.shape[1])
        before, after = self_criticised(learner, learner.critic, drawn[number], target)
        classes = np.arange(len(before))
        axes.bar(classes - 0.2, before, 0.4, color="#d1495b", label="after the support steps")
        axes.bar(classes + 0.2, after, 0.4, color="#1b7f5c", hatch="//", label=f"after {CRITIC_STEPS} critic steps")
        axes.set(title=title, ylim=(0, 1), xticks=classes)
        axes.set_xlabel(f"class (the true one is {int(drawn[number].target_labels[target])})")
    figure.axes[0].set_ylabel("probability")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    save(figure, out)


@app.command()
def fourier(runs: list[Path], data: PathOption, out: PathOption, only: OnlyOption = None, tasks: int = 500) -> None:
    """The spectrum of task accuracy over the graph of nearest task encodings. Low frequencies mean smooth."""
    figure = Figure(figsize=(4.5 * len(runs), 3), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), sharey=True, squeeze=False)[0], runs, strict=True):
        method, learner = load(run)
        drawn = unseen_tasks(runs, learner, data, only, tasks)
        if not (conditioning := measure_conditioning(learner, drawn, [0] * len(drawn))):
            raise ModelError(f"{run} has no task encoding: give runs of CAML, ARML or HSML")
        with torch.no_grad():
            accuracies = torch.stack([accuracy_under(learner, task, task) for task in drawn])
        frequencies, amplitudes = graph_spectrum(conditioning.encodings, accuracies)
        low = low_frequency_share(conditioning.encodings, accuracies)
        axes.vlines(frequencies, 0, amplitudes, linewidth=0.7)
        axes.set(title=f"{method}: {low:.0%} of the energy in the lowest tenth", xlabel="Laplacian eigenvalue")
    figure.axes[0].set_ylabel("amplitude of accuracy")
    save(figure, out)


@torch.no_grad()
def self_criticised(learner: Learner, critic: SelfCritic, task: TaskTensors, target: int) -> tuple[Tensor, Tensor]:
    """A target's probabilities before and after the steps."""
    start, targets = learner.critic_inputs(adapted(learner, task), task.target)
    gradient = torch.func.grad(
        lambda weights: critic.values(targets.logits(weights, 0), weights, targets.summary)[target]
    )
    weights = start
    for _ in range(CRITIC_STEPS):
        weights = descend(weights, gradient(weights), critic.rates.at(0))
    return targets.logits(start, 0)[target].softmax(0), targets.logits(weights, 0)[target].softmax(0)


def graph_spectrum(points: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
    """The Laplacian eigenvalues of the points' nearest-neighbour graph, and the signal's amplitude at each.

    The signal's mean is taken out: it would dwarf the rest, at frequency 0.
    """
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    nearest = distances.topk(min(NEIGHBOURS, len(points) - 1), largest=False).indices
    linked = torch.zeros_like(distances).scatter(1, nearest, 1.0)
    adjacency = linked.maximum(linked.T)
    frequencies, modes = torch.linalg.eigh(adjacency.sum(1).diag() - adjacency)
    return frequencies, (modes.T @ (signal - signal.mean())).abs()


def low_frequency_share(points: Tensor, signal: Tensor) -> float:
    energy = graph_spectrum(points, signal)[1].square()
    return (energy[: round(LOW_FREQUENCIES * len(energy))].sum() / energy.sum()).item()


def load(folder: Path) -> Subject:
    run = Run.open(folder)
    return Subject(run.config.method, run.model(run.last()).members[""])


def adapted(learner: Learner, task: TaskTensors) -> dict[str, Tensor]:
    return learner.adapt(task.support, task.support_labels)


def unseen_tasks(runs: Sequence[Path], learner: Learner, data: Path, only: str | None, count: int) -> list[TaskTensors]:
    """Seeded tasks of the learner's training shape, from classes that none of the runs trained on."""
    settings = Settings.from_environment()
    candidates = [load_candidate(str(run), settings, "cpu") for run in runs]
    _, ways, shots, targets = learner.layout
    found = [unseen_classes(each, candidates, ways) for each in find_sets(data, only=[only] if only else ())]
    sets = usable(found, ways, shots + targets // ways)
    if len(sets) != 1:
        raise TaskError(f"{data} has {len(sets)} sets with enough unseen classes: name one with --only")
    (chosen,) = sets
    pool = read_pool(chosen, candidates[0].embedder, settings)
    drawn = episodes(pool.classes, shots, Mix.EVEN, ways=ways, targets=targets, count=count)
    return [pool.task(episode) for episode in drawn]


def save(figure: Figure, path: Path) -> None:
    with writing(path):
        figure.savefig(path, dpi=110)


if __name__ == "__main__":
    terminal.run(app)
