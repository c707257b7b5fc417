"""What `handful-train evaluate --pictures` draws."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from handful.core.files import replacing
from handful_training.evaluation.conditioning import Conditioning
from handful_training.evaluation.inspection import Inspection
from handful_training.evaluation.report import estimate

SIZE, DOTS_PER_INCH = (7, 4), 100
SHOWN_GATES = 64
MARKERS, LINE_STYLES = "osD^vPX", ("-", "--", ":")


def write_pictures(inspection: Inspection, folder: Path, stem: str) -> Iterator[Path]:
    """Write the pictures that this model has the parts for."""
    figures = {"critic": _critic_steps(inspection)} if inspection.learner.outputs.critic else {}
    if conditioning := inspection.conditioning():
        figures |= {"encodings": _encodings(conditioning, inspection.sets), "gates": _gates(conditioning, inspection)}
    for name, figure in figures.items():
        with replacing(path := folder / f"{stem}-{name}.png") as draft:
            figure.savefig(draft, format="png", dpi=DOTS_PER_INCH)
        yield path


def _encodings(conditioning: Conditioning, sets: list[str]) -> Figure:
    centred = conditioning.encodings - conditioning.encodings.mean(0)
    directions, spreads, _ = torch.linalg.svd(centred, full_matrices=False)
    x, y = torch.nn.functional.pad(directions * spreads, (0, 1)).T[:2]  # An encoding may be one number.
    axes = (figure := Figure(SIZE, layout="constrained")).subplots()
    dots = [
        axes.scatter(x[conditioning.sets == n], y[conditioning.sets == n], s=12, marker=MARKERS[n % len(MARKERS)])
        for n in range(len(sets))
    ]
    reading = f": {conditioning.set_accuracy():.0%} lie nearest to their own set's centroid" if len(sets) > 1 else ""
    axes.set(title=f"Task encodings{reading}", xlabel="first principal component", ylabel="second")
    figure.legend(dots, list(map(_literal, sets)), loc="outside right center", frameon=False)
    return figure


def _gates(conditioning: Conditioning, inspection: Inspection) -> Figure:
    spreads, sets = conditioning.gates.std(0), inspection.sets
    shown = conditioning.gates[:, spreads.topk(min(SHOWN_GATES, len(spreads))).indices.sort().values]
    axes = (figure := Figure(SIZE, layout="constrained")).subplots()
    image = axes.imshow(shown.numpy(), aspect="auto", interpolation="nearest", extent=(0, shown.shape[1], len(sets), 0))
    figure.colorbar(image)
    title = f"Gates differ between tasks by {spreads.mean():.3f} on average"
    if len(sets) > 1:
        change = estimate(-inspection.swap_cost().mean(0))
        title += f"\nWith another set's, accuracy changes by {change['mean']:+.1f} ± {change['interval']:.1f} points"
    axes.set(title=title, xlabel=f"the {shown.shape[1]} of {len(spreads):,} gates that vary most; a row is a task")
    axes.set_yticks(np.arange(len(sets)) + 0.5, list(map(_literal, sets)))
    return figure


def _critic_steps(inspection: Inspection) -> Figure:
    axes = (figure := Figure(SIZE, layout="constrained")).subplots()
    shot_counts, mixes = inspection.protocol.shots, inspection.protocol.mixes
    for shots, mix in product(shot_counts, mixes):
        colour, line = f"C{shot_counts.index(shots)}", LINE_STYLES[mixes.index(mix)]
        axes.plot(
            inspection.by_step(shots, mix), marker="o", label=f"{shots}-shot, {mix}", color=colour, linestyle=line
        )
    steps = range(inspection.learner.critic.steps + 1)
    axes.set(title="Accuracy at each critic step", xlabel="critic steps", ylabel="%, mean of the sets", xticks=steps)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _literal(name: str) -> str:
    """Matplotlib reads what stands between dollar signs as a formula."""
    return name.replace("$", r"\$")
