"""A head for small defects. A patch's heat (its anomaly score) is the error of rebuilding it from normal patches.

The normal class is that of the good parts. The hottest patches of the other classes' examples are taken as their
defects, so no masks are needed. The only weights are linear maps that imitate rotating the image.
"""

import math
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from handful.core.errors import SettingsError
from handful.heads.alarm import EVEN_ODDS, margin
from handful_training.backbones import patch_heat
from handful_training.backbones.base import Backbone, BackboneSection
from handful_training.backbones.patch_heat import MIN_HEAT, NormalModel
from handful_training.backbones.patch_memory import FAR, NEIGHBOURS, PatchGrid, unit
from handful_training.backbones.patch_spots import SPOTS, Spots, defect_affinity
from handful_training.parts.component import Layout, Tensors, renamed_key
from handful_training.parts.folding import unfolded
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import AnomalyOutputs, PileRevision

COPY_COSINE = 1 - 1e-5
CLASS_SAMPLE_SHARE = 8
SHOTS_EXPONENT = 1
"""How strongly a class with more examples is favoured as the normal one."""
CLASS_SHARPNESS, CLASS_MEAN_PATCH_WEIGHT = 15, 0.2
NOVELTY_SHARPNESS, KNOWN_SIMILARITY = 20, 0.3
IMPOSSIBLE = 1e3


class PatchHeadConfig(BackboneSection):
    kind: Literal["patch-head"] = "patch-head"
    width: PositiveInt = 384
    memory: int = Field(default=8192, gt=0, multiple_of=NEIGHBOURS)
    """How many patches of the normal class are kept."""
    rotations: PositiveInt = renamed_key("rotations", "turns", default=8)
    """How many evenly spaced rotations of an image are tried, the first being none."""
    peak: int = Field(default=2, gt=0, le=SPOTS)
    """An image's score is the mean log heat of this many of its hottest patches."""
    flaw_weight: NonNegativeFloat = 2.2
    """The weight of a spot's similarity to the spots of the defective examples."""
    pile_weight: NonNegativeFloat = 3.5
    """The weight of its similarity to the spots of the other suspects in the pile."""
    normal_spread: PositiveFloat = renamed_key("normal_spread", "usual_spread", default=0.3)
    """The prior standard deviation of normal images' scores."""
    normal_heat: PositiveFloat = renamed_key("normal_heat", "usual_heat", default=0.1)
    """The heat that is assumed for normal images when there is only one example."""

    def build(self, layout: Layout, passes: int) -> "PatchHead":
        side = math.isqrt(max(0, layout.input_shape[0] // self.width - 1))
        if side**2 < SPOTS or layout.input_shape != ((side**2 + 1) * self.width + 1,):
            raise SettingsError('the patch head reads the trunk "patches": set trunk.kind, and backbone.width to its')
        return PatchHead(self, side)


class PatchContext(NamedTuple):
    """It starts with the fields of `NormalModel`, since a state is flat."""

    memory: Tensor
    sample: Tensor
    centre: Tensor
    residual_whitener: Tensor
    patch_whitener: Tensor
    memory_scales: Tensor
    spots: Tensor
    """Each example's spots, measured against the other examples, from `Spots.rows`."""
    labels: Tensor
    is_normal: Tensor
    """[N], one-hot."""
    copies: Tensor
    """[S, S]: 1 where two examples are the same image."""

    @property
    def normal(self) -> NormalModel:
        return NormalModel(*self[: len(NormalModel._fields)])

    @property
    def defective(self) -> Tensor:
        return 1 - self.labels @ self.is_normal


class PatchScores(NamedTuple):
    logits: Tensor
    anomalies: AnomalyOutputs
    influence: Tensor


class PatchHead(Backbone[PatchContext, PatchScores]):
    stored_as: ClassVar = {"rotations": "turns"}
    context_type = PatchContext
    head_kind = "patches"
    gives_maps = True
    targets_per_pass = 4
    most_examples = 256
    rotations: Tensor

    def __init__(self, config: PatchHeadConfig, side: int) -> None:
        super().__init__({})
        self.config, self.side = config, side
        # Half precision halves the bundle.
        self.register_buffer("rotations", torch.eye(config.width, dtype=torch.half).repeat(config.rotations, 1, 1))

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, PatchContext]:
        grid = PatchGrid(features, self.config.width)
        is_normal = self._normal_class(grid, labels)
        defective = 1 - labels @ is_normal
        copies = (unit(grid.means) @ unit(grid.means).T > COPY_COSINE).to(labels.dtype)

        normal, own_patches = patch_heat.fit_normal_model(grid, defective, copies, self.config.memory)
        spots, _ = patch_heat.inspect(grid, normal, self.rotations, own_patches)
        spots = self._adjusted_by_defects(spots, spots, defective, 1 - copies)
        return {}, PatchContext(*normal, spots.rows(), labels, is_normal, copies)

    def prepare(self, context: PatchContext, features: Tensor) -> PatchScores:
        examples = Spots.of_rows(context.spots, self.config.width)
        grid = PatchGrid(features, self.config.width)
        spots, heat = patch_heat.inspect(grid, context.normal, self.rotations)
        shapes = heat / self._score(spots.log_heat).exp()[:, None]
        spots = self._adjusted_by_defects(spots, examples, context.defective, torch.ones_like(context.defective)[None])
        scored = self._scores(context, spots, examples)
        maps = scored.anomalies.maps * unfolded(shapes.unflatten(1, (self.side, -1)), grid.folds)
        return scored._replace(anomalies=scored.anomalies._replace(maps=maps))

    def reconsider(self, context: PatchContext, summaries: Tensor) -> PileRevision:
        """Compare the spots with the pile's too. Each target counts as defective with its probability before this."""
        pile, examples = (Spots.of_rows(rows, self.config.width) for rows in (summaries, context.spots))
        all_spots = Spots.of_rows(torch.cat([summaries, context.spots]), self.config.width)
        alarm, excess = self._alarm(context, pile, examples)
        defective = torch.cat([alarm.sigmoid(), context.defective])
        numbers = torch.arange(summaries.shape[0], device=summaries.device)
        own = (numbers[:, None] == numbers).to(summaries.dtype)
        none = summaries.new_zeros(summaries.shape[0], context.spots.shape[0])

        def heated(spots: Spots, copies: Tensor) -> Spots:
            affinity = defect_affinity(spots, all_spots, defective, 1 - copies)
            return spots._replace(log_heat=spots.log_heat + self.config.pile_weight * affinity)

        pile, examples = (
            heated(pile, torch.cat([own, none], 1)),
            heated(examples, torch.cat([none.T, context.copies], 1)),
        )
        logits, anomalies, _ = self._scores(context, pile, examples)
        return PileRevision(logits, anomalies.unknown, anomalies.maps[:, 0, 0] / excess.exp())

    def forward(self, weights: Tensors, context: PatchContext, batch: PatchScores, step: int) -> Tensor:
        return batch.logits

    def influence(self, batch: PatchScores) -> Tensor:
        return batch.influence

    def anomalies(self, batch: PatchScores) -> AnomalyOutputs:
        return batch.anomalies

    def _normal_class(self, grid: PatchGrid, labels: Tensor) -> Tensor:
        """One-hot [N]: the class that the other classes' patches explain best, with a preference for large classes."""
        sample = grid.take(grid.random_priorities(), self.config.memory // CLASS_SAMPLE_SHARE)
        distances = grid.distances(sample.patches, labels @ labels[grid.owners(sample)].T)
        anomaly = self._score(distances.clamp(min=MIN_HEAT).log()) @ labels / labels.sum(0)
        likeliest = (anomaly - SHOTS_EXPONENT * labels.sum(0).log()).argmin()
        return (torch.arange(labels.shape[1], device=labels.device) == likeliest).to(labels.dtype)

    def _adjusted_by_defects(self, spots: Spots, examples: Spots, defective: Tensor, counts: Tensor) -> Spots:
        affinity = defect_affinity(spots, examples, defective, counts)
        return spots._replace(log_heat=spots.log_heat + self.config.flaw_weight * defective.amax(0) * affinity)

    def _alarm(self, context: PatchContext, spots: Spots, examples: Spots) -> tuple[Tensor, Tensor]:
        """The logit that each image is defective, and how far its score is above the alarm threshold."""
        scores, good = self._score(examples.log_heat), 1 - context.defective
        # One example alone has nothing to be measured against, and copies count once.
        measured = good * ((1 - context.copies) @ good > 0) / context.copies.sum(1)
        count = measured.sum().clamp(min=1)
        mean = torch.where(measured.amax(0) > 0, (measured * scores).sum() / count, math.log(self.config.normal_heat))
        allowance = margin(count, (measured * (scores - mean).square()).sum(), self.config.normal_spread)
        excess = self._score(spots.log_heat) - mean - allowance
        return EVEN_ODDS * excess / allowance, excess

    def _scores(self, context: PatchContext, spots: Spots, examples: Spots) -> PatchScores:
        """The maps in the result have a single cell, which holds the peak."""
        alarm, excess = self._alarm(context, spots, examples)
        alike = spots.cosines(examples)[:, : self.config.peak].amax(3).mean(1)
        similarity = alike + CLASS_MEAN_PATCH_WEIGHT * spots.mean_patches @ examples.mean_patches.T
        weights = CLASS_SHARPNESS * similarity[..., None] - IMPOSSIBLE * (1 - context.labels)
        kinds = (weights.logsumexp(1) - IMPOSSIBLE * context.is_normal).log_softmax(1)
        logits = torch.lerp(kinds + alarm[:, None], torch.zeros_like(kinds), context.is_normal)

        # With only the normal class, every defect is of an unknown kind.
        novelty = NOVELTY_SHARPNESS * (KNOWN_SIMILARITY - (alike - FAR * (1 - context.defective)).amax(1))
        influence = (weights.softmax(1) * logits.softmax(1)[:, None]).sum(2)
        return PatchScores(
            logits, AnomalyOutputs(alarm.minimum(novelty), excess.exp()[:, None, None], spots.rows()), influence
        )

    def _score(self, log_heat: Tensor) -> Tensor:
        return log_heat.topk(self.config.peak)[0].mean(1)
