"""A head for small flaws: each patch is scored by its distance to the nearest patch of the usual class.

The other classes' examples show their flaws where they are farthest from the usual class, so nobody draws a mask.
It has no learned weight.
"""

import math
from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from handful.alarm import EVEN_ODDS, margin
from handful.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.modulation import Modulation

FAR = 4.0
"""Beyond any cosine distance."""
LEAST_DISTANCE = 1e-3
SLICES = 32
"""The examples' patches are compared a slice at a time, which bounds the memory."""
SAMPLE_SHARE, FLAW_PATCHES = 8, 8
SHOTS_SAY = 1
"""The power of a class's shots that speaks for its being the usual one."""
FLAW_SHARPNESS, LOOK_SHARPNESS, NOVELTY_SHARPNESS = 20, 20, 10
SCRAMBLE = 2**14
"""A power of two, so that every runtime draws the same patches."""


class PatchHeadConfig(Section):
    kind: Literal["patch-head"] = "patch-head"
    width: PositiveInt = 384
    memory: PositiveInt = 8192
    """How many patches of the usual class are kept."""
    peak: PositiveInt = 4
    """An image's score is the mean of this many of its farthest patches."""
    flaw_weight: NonNegativeFloat = 0.5
    """Of how much nearer a patch is to a known flaw than to the usual class."""
    usual_spread: PositiveFloat = 0.25
    """Of good images' log scores."""
    usual_score: PositiveFloat = 0.2
    """Of a good image against a single example."""

    def build(self, layout: Layout, passes: int) -> "PatchHead":
        grid = math.isqrt(max(0, layout.input_shape[0] // self.width - 1))
        if not grid or layout.input_shape != ((grid**2 + 1) * self.width,):
            raise SettingsError('the patch head reads the trunk "patches": set trunk.kind, and backbone.width to its')
        return PatchHead(self, grid)


class PatchMemory(NamedTuple):
    patches: Tensor
    """[memory, width], of the usual class."""
    flaws: Tensor
    """[S, FLAW_PATCHES, width]: each example's farthest patches. Zero for one of the usual class."""
    looks: Tensor
    """[S, width]: each example's mean patch."""
    labels: Tensor
    is_usual: Tensor
    """[N], one-hot."""
    threshold: Tensor
    """The log score that few good images pass."""
    slope: Tensor


class PatchBatch(NamedTuple):
    logits: Tensor
    unknown: Tensor
    maps: Tensor
    influence: Tensor


class PatchHead(Backbone[PatchMemory, PatchBatch]):
    context_type = PatchMemory
    gives_maps = True
    targets_per_pass = 4
    most_examples = 256

    def __init__(self, config: PatchHeadConfig, grid: int) -> None:
        super().__init__({})
        self.config, self.grid = config, grid

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, PatchMemory]:
        is_usual = self._usual_class(features, labels)
        usual = labels @ is_usual
        numbers = torch.arange(features.shape[0], device=features.device)
        patches, owners = self._coreset(features, usual)
        held_out = self._distances(features, patches, numbers[:, None] == owners)
        farthest = numbers[:, None] * self.grid**2 + held_out.topk(min(FLAW_PATCHES, self.grid**2))[1]
        flaws = self._patches_at(features, farthest) * (1 - usual[:, None, None])
        scores = self._score(self._boosted(held_out, self._distances(features, flaws.flatten(0, 1))))

        # One example alone has only itself to be compared with, and so does a copy.
        is_measured = usual * (scores > math.log(2 * LEAST_DISTANCE)) * (usual.sum() > 1)
        count = is_measured.sum().clamp(min=1)
        mean = torch.where(is_measured.any(), (is_measured * scores).sum() / count, math.log(self.config.usual_score))
        allowance = margin(count, (is_measured * (scores - mean).square()).sum(), self.config.usual_spread)
        return {}, PatchMemory(
            patches, flaws, self._looks(features), labels, is_usual, mean + allowance, EVEN_ODDS / allowance
        )

    def prepare(self, context: PatchMemory, features: Tensor) -> PatchBatch:
        patches = _unit(features[:, self.config.width :].unflatten(1, (self.grid**2, -1)))
        distances = 1 - (patches @ context.patches.T).amax(2)
        to_flaws = 1 - (patches @ context.flaws.flatten(0, 1).T).unflatten(2, context.flaws.shape[:2]).amax(3)
        heat = self._boosted(distances, to_flaws.amin(2))
        alarm = context.slope * (self._score(heat) - context.threshold)

        peaks, places = heat.topk(self.config.peak)
        to_flaws = to_flaws.gather(1, places[..., None].expand(-1, -1, to_flaws.shape[2])).mean(1)
        looks = self._looks(features) @ context.looks.T
        likeness = LOOK_SHARPNESS * (looks - 1) - FLAW_SHARPNESS * to_flaws * (1 - context.labels @ context.is_usual)
        weights = likeness[..., None] - FAR * LOOK_SHARPNESS**2 * (1 - context.labels)
        flawed = (weights.logsumexp(1) - FAR * LOOK_SHARPNESS**2 * context.is_usual).log_softmax(1)
        logits = torch.lerp(flawed + alarm[:, None], torch.zeros_like(flawed), context.is_usual)

        # With the usual class alone, no flaw is known.
        novelty = NOVELTY_SHARPNESS * (to_flaws.amin(1) / peaks.mean(1).clamp(min=LEAST_DISTANCE) - 1)
        unknown = torch.where(context.is_usual.all(), alarm, alarm.minimum(novelty))
        influence = (weights.softmax(1) * logits.softmax(1)[:, None]).sum(2)
        return PatchBatch(logits, unknown, (heat / context.threshold.exp()).unflatten(1, (self.grid, -1)), influence)

    def forward(self, weights: Tensors, context: PatchMemory, batch: PatchBatch, step: int) -> Tensor:
        return batch.logits

    def influence(self, batch: PatchBatch) -> Tensor:
        return batch.influence

    def unknown_and_maps(self, batch: PatchBatch) -> tuple[Tensor, Tensor]:
        return batch.unknown, batch.maps

    def _usual_class(self, features: Tensor, labels: Tensor) -> Tensor:
        """The one with many examples, and with the least that the other classes cannot show."""
        sample, owners = self._take(features, self._lots(features), self.config.memory // SAMPLE_SHARE)
        scores = self._score(self._distances(features, sample, labels @ labels[owners].T > 0))
        oddness = scores @ labels / labels.sum(0) - SHOTS_SAY * labels.sum(0).log()
        return (torch.arange(labels.shape[1], device=labels.device) == oddness.argmin()).to(labels.dtype)

    def _coreset(self, features: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
        """Half is drawn at random, and half is the patches that a smaller sample shows worst."""
        lots, others = self._lots(features), 2 * FAR * (1 - usual[:, None])
        sample, _ = self._take(features, lots - others, self.config.memory // SAMPLE_SHARE)
        is_drawn = lots > 1 - self.config.memory / 2 / self.grid**2 / usual.sum()
        return self._take(
            features, torch.where(is_drawn, FAR, self._distances(features, sample)) - others, self.config.memory
        )

    def _take(self, features: Tensor, merits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The best patches and their examples. The first stands in for those of negative merit, and for any missing."""
        best, places = torch.cat([merits.flatten(), merits.new_full((count,), -FAR)]).topk(count)
        places = torch.where(best > -1, places, places[:1])
        return self._patches_at(features, places), places // self.grid**2

    def _patches_at(self, features: Tensor, places: Tensor) -> Tensor:
        """Each row of features starts with its mean, which is no patch."""
        return _unit(features.reshape(-1, self.config.width)[places + places // self.grid**2 + 1])

    def _lots(self, features: Tensor) -> Tensor:
        """A number from 0 to 1 for each patch, which does not depend on the order of the examples."""
        scrambled = SCRAMBLE * features[:, self.config.width :: self.config.width]
        return scrambled - scrambled.floor()

    def _distances(self, features: Tensor, patches: Tensor, left_out: Tensor | None = None) -> Tensor:
        """From each patch of each image to the nearest of `patches`, but for those `left_out` [images, patches]."""
        width, step, nearest = self.config.width, math.ceil(self.grid**2 / SLICES), []
        for first in range(1, self.grid**2 + 1, step):
            cosines = _unit(features[:, first * width : (first + step) * width].unflatten(1, (-1, width))) @ patches.T
            nearest.append((cosines if left_out is None else cosines - FAR * left_out[:, None]).amax(2))
        return 1 - torch.cat(nearest, 1)

    def _looks(self, features: Tensor) -> Tensor:
        return _unit(features[:, : self.config.width])

    def _boosted(self, to_usual: Tensor, to_flaws: Tensor) -> Tensor:
        return to_usual + self.config.flaw_weight * (to_usual - to_flaws).relu()

    def _score(self, distances: Tensor) -> Tensor:
        return distances.topk(self.config.peak)[0].mean(1).clamp(min=LEAST_DISTANCE).log()


def _unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=-1)
