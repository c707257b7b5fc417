"""Low-rank changes to the blocks after the first merge, and a scale and a shift for each column of their views."""

import numpy as np
import torch
from torch import Tensor

from handful.core.terminal import say
from handful_training.distilling.lessons import Lessons
from handful_training.trunks.dinov2 import BLOCKS
from handful_training.trunks.merging import Tokens, corrected
from handful_training.trunks.transformer import Weights
from handful_training.trunks.view_networks import Views

RANK, BATCH, LEARNING_RATE, WARM_UP, CLIP_NORM, REPORT_EVERY = 8, 8, 8e-3, 0.03, 0.1, 100
CLASS_WEIGHT = 5
"""Against each other view. Where classes are much alike, a head reads little else."""


def learned_corrections(
    student: Views, weights: Weights, importances: Weights, lessons: Lessons, updates: int
) -> Weights:
    rng, blocks = np.random.default_rng(0), range(min(student.left), max(student.views))
    poolings = [pooling for block in blocks for pooling in student.views.get(block + 1, ())]
    shares = torch.tensor([CLASS_WEIGHT if pooling == "class" else 1 for pooling in poolings])
    starts = _starts(weights, blocks, lessons)
    # Each is learned in its own unit, so that one rate suits them all.
    moves = {name: torch.zeros_like(start, requires_grad=True) for name, (start, _) in starts.items()}
    optimizer, errors = torch.optim.Adam(moves.values(), betas=(0.9, 0.99), fused=True), []

    def corrections() -> Weights:
        return {name: start + unit * moves[name] for name, (start, unit) in starts.items()}

    for update in range(1, updates + 1):
        rows, own = rng.integers(len(lessons.views), size=BATCH), corrections()
        changed = corrected(weights, own)
        with torch.autocast("cpu", torch.bfloat16):
            views = student.through(Tokens(lessons.tokens[rows].float()), changed, importances, blocks)[1]
        gaps = lessons.reader(views.float() * own["scale"] + own["shift"]) - lessons.reader(lessons.views[rows])
        loss = (gaps.square().sum(2) / (2 * lessons.spreads[rows])).mean(0) @ (shares / shares.sum())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(moves.values(), CLIP_NORM)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(update / (WARM_UP * updates), 1 - (update - 1) / updates)
        optimizer.step()
        errors.append(loss.item())
        if update % REPORT_EVERY == 0:
            say(f"update {update:,} of {updates:,}: error {np.sqrt(np.mean(errors[-REPORT_EVERY:])):.3f}")
    return {name: values.detach() for name, values in corrections().items()}


def _starts(weights: Weights, blocks: range, lessons: Lessons) -> dict[str, tuple[Tensor, Tensor]]:
    """Each correction's first value, which changes nothing, and its unit."""
    deviation = lessons.views.std(0)
    starts = {
        "scale": (torch.ones_like(deviation), torch.tensor(0.1)),
        "shift": (torch.zeros_like(deviation), 0.1 * deviation),
    }
    later = tuple(f"{BLOCKS}{block}." for block in blocks)
    for name, values in weights.items():
        unit = 0.1 * values.square().mean().sqrt()
        if name.startswith(later) and values.dim() == 1:
            starts[f"{name}.change"] = torch.zeros_like(values), unit
        elif name.startswith(later):
            starts[f"{name}.up"] = torch.zeros(len(values), RANK), unit
            starts[f"{name}.down"] = torch.randn(values.shape[1], RANK) / RANK**0.5, torch.tensor(1.0)
    return starts
