"""A head for small flaws: a patch is as hot as the usual class's patches fail to rebuild it.

The other classes' examples show their flaws where they are hottest, so nobody draws a mask. Its only weights are the
maps that turn a patch's features as turning the image would.
"""

import math
from typing import Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from handful.alarm import EVEN_ODDS, margin
from handful.errors import SettingsError
from handful_training.backbones import patch_heat
from handful_training.backbones.base import Backbone
from handful_training.backbones.patch_heat import LEAST_HEAT, Usual
from handful_training.backbones.patch_memory import FAR, NEIGHBOURS, PatchGrid, unit
from handful_training.backbones.patch_spots import SPOTS, Spots, leaning
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.folding import unfolded
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import Findings, Revision

COPY_COSINE = 1 - 1e-5
CLASS_SAMPLE_SHARE = 8
SHOTS_SAY = 1
"""The power of a class's shots that speaks for its being the usual one."""
CLASS_SHARPNESS, CLASS_LOOK_WEIGHT = 15, 0.2
NOVELTY_SHARPNESS, KNOWN_LIKENESS = 20, 0.3
IMPOSSIBLE = 1e3


class PatchHeadConfig(Section):
    kind: Literal["patch-head"] = "patch-head"
    width: PositiveInt = 384
    memory: int = Field(default=8192, gt=0, multiple_of=NEIGHBOURS)
    """How many patches of the usual class are kept."""
    turns: PositiveInt = 8
    """How many equal turns of an image are tried, with none as the first."""
    peak: int = Field(default=2, gt=0, le=SPOTS)
    """An image's score is the mean log heat of this many of its hottest patches."""
    flaw_weight: NonNegativeFloat = 2.2
    """Of a spot's likeness to the defective examples'."""
    pile_weight: NonNegativeFloat = 3.5
    """Of its likeness to the other suspects' in the pile."""
    usual_spread: PositiveFloat = 0.3
    """Of good images' scores."""
    usual_heat: PositiveFloat = 0.1
    """Stands for the good examples' own, where there is only one."""

    def build(self, layout: Layout, passes: int) -> "PatchHead":
        side = math.isqrt(max(0, layout.input_shape[0] // self.width - 1))
        if side**2 < SPOTS or layout.input_shape != ((side**2 + 1) * self.width + 1,):
            raise SettingsError('the patch head reads the trunk "patches": set trunk.kind, and backbone.width to its')
        return PatchHead(self, side)


class PatchContext(NamedTuple):
    """It starts with the fields of `Usual`, since a state is flat."""

    memory: Tensor
    sample: Tensor
    centre: Tensor
    residual_whitener: Tensor
    patch_whitener: Tensor
    memory_scales: Tensor
    spots: Tensor
    """The examples', each held out, as rows."""
    labels: Tensor
    is_usual: Tensor
    """[N], one-hot."""
    copies: Tensor
    """[S, S]: 1 where two examples are the same image."""

    @property
    def usual(self) -> Usual:
        return Usual(*self[: len(Usual._fields)])

    @property
    def flawed(self) -> Tensor:
        return 1 - self.labels @ self.is_usual


class Verdict(NamedTuple):
    logits: Tensor
    findings: Findings
    influence: Tensor


class PatchHead(Backbone[PatchContext, Verdict]):
    context_type = PatchContext
    gives_maps = True
    targets_per_pass = 4
    most_examples = 256
    turns: Tensor

    def __init__(self, config: PatchHeadConfig, side: int) -> None:
        super().__init__({})
        self.config, self.side = config, side
        # Half precision halves the bundle.
        self.register_buffer("turns", torch.eye(config.width, dtype=torch.half).repeat(config.turns, 1, 1))

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, PatchContext]:
        grid = PatchGrid(features, self.config.width)
        is_usual = self._usual_class(grid, labels)
        flawed = 1 - labels @ is_usual
        copies = (unit(grid.means) @ unit(grid.means).T > COPY_COSINE).to(labels.dtype)

        usual, own_patches = patch_heat.learn_usual(grid, flawed, copies, self.config.memory)
        spots, _ = patch_heat.inspect(grid, usual, self.turns, own_patches)
        spots = self._in_light_of_flaws(spots, spots, flawed, 1 - copies)
        return {}, PatchContext(*usual, spots.rows(), labels, is_usual, copies)

    def prepare(self, context: PatchContext, features: Tensor) -> Verdict:
        examples = Spots.of_rows(context.spots, self.config.width)
        grid = PatchGrid(features, self.config.width)
        spots, heat = patch_heat.inspect(grid, context.usual, self.turns)
        shapes = heat / self._score(spots.levels).exp()[:, None]
        spots = self._in_light_of_flaws(spots, examples, context.flawed, torch.ones_like(context.flawed)[None])
        verdict = self._verdict(context, spots, examples)
        maps = verdict.findings.maps * unfolded(shapes.unflatten(1, (self.side, -1)), grid.folds)
        return verdict._replace(findings=verdict.findings._replace(maps=maps))

    def reconsider(self, context: PatchContext, summaries: Tensor) -> Revision:
        """The pile joins the examples, each image as flawed as it seemed alone."""
        pile, examples = (Spots.of_rows(rows, self.config.width) for rows in (summaries, context.spots))
        everyone = Spots.of_rows(torch.cat([summaries, context.spots]), self.config.width)
        alarm, excess = self._alarm(context, pile, examples)
        flawed = torch.cat([alarm.sigmoid(), context.flawed])
        numbers = torch.arange(summaries.shape[0], device=summaries.device)
        own = (numbers[:, None] == numbers).to(summaries.dtype)
        none = summaries.new_zeros(summaries.shape[0], context.spots.shape[0])

        def heated(spots: Spots, copies: Tensor) -> Spots:
            lean = leaning(spots, everyone, flawed, 1 - copies)
            return spots._replace(levels=spots.levels + self.config.pile_weight * lean)

        pile, examples = (
            heated(pile, torch.cat([own, none], 1)),
            heated(examples, torch.cat([none.T, context.copies], 1)),
        )
        logits, findings, _ = self._verdict(context, pile, examples)
        return Revision(logits, findings.unknown, findings.maps[:, 0, 0] / excess.exp())

    def forward(self, weights: Tensors, context: PatchContext, batch: Verdict, step: int) -> Tensor:
        return batch.logits

    def influence(self, batch: Verdict) -> Tensor:
        return batch.influence

    def findings(self, batch: Verdict) -> Findings:
        return batch.findings

    def _usual_class(self, grid: PatchGrid, labels: Tensor) -> Tensor:
        """The one with many examples, and with the least that the other classes cannot show."""
        sample = grid.take(grid.lots(), self.config.memory // CLASS_SAMPLE_SHARE)
        distances = grid.distances(sample.patches, labels @ labels[grid.owners(sample)].T)
        oddness = self._score(distances.clamp(min=LEAST_HEAT).log()) @ labels / labels.sum(0)
        likeliest = (oddness - SHOTS_SAY * labels.sum(0).log()).argmin()
        return (torch.arange(labels.shape[1], device=labels.device) == likeliest).to(labels.dtype)

    def _in_light_of_flaws(self, spots: Spots, examples: Spots, flawed: Tensor, counts: Tensor) -> Spots:
        lean = leaning(spots, examples, flawed, counts)
        return spots._replace(levels=spots.levels + self.config.flaw_weight * flawed.amax(0) * lean)

    def _alarm(self, context: PatchContext, spots: Spots, examples: Spots) -> tuple[Tensor, Tensor]:
        """The logit that each image is flawed, and how far its score is above the one that few good images pass."""
        scores, good = self._score(examples.levels), 1 - context.flawed
        # One example alone has nothing to be measured against, and copies count once.
        measured = good * ((1 - context.copies) @ good > 0) / context.copies.sum(1)
        count = measured.sum().clamp(min=1)
        mean = torch.where(measured.amax(0) > 0, (measured * scores).sum() / count, math.log(self.config.usual_heat))
        allowance = margin(count, (measured * (scores - mean).square()).sum(), self.config.usual_spread)
        excess = self._score(spots.levels) - mean - allowance
        return EVEN_ODDS * excess / allowance, excess

    def _verdict(self, context: PatchContext, spots: Spots, examples: Spots) -> Verdict:
        """Its maps have one cell, for the peak."""
        alarm, excess = self._alarm(context, spots, examples)
        alike = spots.cosines(examples)[:, : self.config.peak].amax(3).mean(1)
        likeness = alike + CLASS_LOOK_WEIGHT * spots.looks @ examples.looks.T
        weights = CLASS_SHARPNESS * likeness[..., None] - IMPOSSIBLE * (1 - context.labels)
        kinds = (weights.logsumexp(1) - IMPOSSIBLE * context.is_usual).log_softmax(1)
        logits = torch.lerp(kinds + alarm[:, None], torch.zeros_like(kinds), context.is_usual)

        # With the usual class alone, no flaw is known.
        novelty = NOVELTY_SHARPNESS * (KNOWN_LIKENESS - (alike - FAR * (1 - context.flawed)).amax(1))
        influence = (weights.softmax(1) * logits.softmax(1)[:, None]).sum(2)
        return Verdict(logits, Findings(alarm.minimum(novelty), excess.exp()[:, None, None], spots.rows()), influence)

    def _score(self, levels: Tensor) -> Tensor:
        return levels.topk(self.config.peak)[0].mean(1)
