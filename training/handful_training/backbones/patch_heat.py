"""How badly the usual class's patches rebuild each patch of an image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.backbones.patch_memory import (
    FAR,
    PatchGrid,
    best_turn,
    coreset,
    cosines,
    residuals,
    unit,
    vectors_of,
    whitener,
)
from handful_training.backbones.patch_spots import SPOTS, Spots
from handful_training.parts.looping import for_each

LEAST_HEAT = LEAST_LENGTH = 1e-3
SAMPLE_SHARE, SAMPLE_PARTS = 4, 2
RESIDUAL_PENALTY, PATCH_PENALTY = 3, 0.3
SURROUND, CONTRAST_POWER = 2, 0.3
"""A patch is compared with those up to this many steps away. One that is like them cools."""
MAP_FALL = 1.5
"""A map falls from its peak by this power, or a strong flaw's rarity would light up the good patches too."""


class Usual(NamedTuple):
    memory: Tensor
    sample: Tensor
    """A smaller one, drawn at random."""
    centre: Tensor
    residual_whitener: Tensor
    """Discounts the ways in which good examples differ from each other."""
    patch_whitener: Tensor
    memory_scales: Tensor
    """One over each kept patch's length once it is whitened, which spares a whitened copy of the memory."""

    def whitened(self, patches: Tensor) -> Tensor:
        return unit((patches - self.centre) @ self.patch_whitener)


class OwnPatches(NamedTuple):
    """For each image, 1 at the patches that came from it or from a copy."""

    in_sample: Tensor
    in_memory: Tensor


def learn_usual(grid: PatchGrid, flawed: Tensor, copies: Tensor, size: int) -> tuple[Usual, OwnPatches]:
    """From the examples that are not `flawed`, with a memory of `size` patches."""
    sampled = grid.take(grid.lots() - FAR * flawed[:, None], size // SAMPLE_SHARE)
    sample, owners = sampled.patches, grid.owners(sampled)
    kept = coreset(grid, 1 - flawed, sample[::2], size)
    own = OwnPatches(copies[:, owners], copies[:, grid.owners(kept)])
    (held_out,) = for_each(
        lambda patches, images, memory, own_in_memory: [residuals(patches, memory, own_in_memory[images])],
        [each.unflatten(0, (SAMPLE_PARTS, -1)) for each in (sample, owners)],
        [kept.patches, own.in_memory],
    )
    is_real = sample.square().sum(1, keepdim=True)
    centre = sample.sum(0) / is_real.sum()
    residual_whitener = whitener(is_real * held_out.flatten(0, 1), RESIDUAL_PENALTY)
    patch_whitener = whitener(sample - is_real * centre, PATCH_PENALTY)
    lengths = ((kept.patches - centre) @ patch_whitener).norm(dim=1).clamp(min=LEAST_LENGTH)
    return Usual(kept.patches, sample, centre, residual_whitener, patch_whitener, 1 / lengths), own


def inspect(grid: PatchGrid, usual: Usual, turns: Tensor, own: OwnPatches | None = None) -> tuple[Spots, Tensor]:
    """Each image's spots and all its patches' heat, in the turn that suits it."""

    def inspect_one(row: Tensor, *tensors: Tensor) -> list[Tensor]:
        *left_out, all_turns = tensors[: -len(usual)]
        return _inspect_image(vectors_of(row, grid.width), Usual(*tensors[-len(usual) :]), all_turns, *left_out)

    shared = [turns.to(usual.memory.dtype), *usual]
    levels, directions, heat = for_each(inspect_one, [grid.features, *(own or ())], shared)
    return Spots(levels, directions[:, 1:], directions[:, 0]), heat


def _inspect_image(
    vectors: Tensor, usual: Usual, turns: Tensor, in_sample: Tensor | None = None, in_memory: Tensor | None = None
) -> list[Tensor]:
    turned = vectors @ best_turn(vectors[1:], turns, usual.sample, in_sample)
    mean, patches = turned[:1], unit(turned[1:])
    strangeness = (residuals(patches, usual.memory, in_memory) @ usual.residual_whitener).square().sum(1)
    interest = vectors[1:].square().sum(1).clamp(max=1)
    heat = strangeness * interest * _contrast(patches) ** CONTRAST_POWER + LEAST_HEAT
    first_peaks, places = heat.topk(SPOTS)
    rarity = _rarity(unit(vectors[1:][places] @ turns), usual, in_memory)
    peaks, order = (first_peaks * rarity + LEAST_HEAT).topk(SPOTS)
    directions = usual.whitened(torch.cat([mean, patches[places[order]]]))
    # Rarity tells better whether there is a flaw, but worse where, so the map keeps its shape.
    return [peaks.log(), directions, peaks[0] * (heat / first_peaks[0]) ** MAP_FALL]


def _rarity(turned: Tensor, usual: Usual, left_out: Tensor | None) -> Tensor:
    """Of spots [turns, SPOTS, width]: the whitened cosine distance to the nearest kept patch, in any turn."""
    probes = usual.whitened(turned.flatten(0, 1)) @ usual.patch_whitener.T
    # No scale is under a half, so a patch that is left out stays beyond all others.
    alike = (cosines(probes, usual.memory, left_out) - probes @ usual.centre[:, None]) * usual.memory_scales
    return (1 - alike.amax(1).unflatten(0, (-1, SPOTS)).amax(0)).clamp(0, 1)


def _contrast(patches: Tensor) -> Tensor:
    """The squared distance of each patch of a square from the mean of its surround."""
    side = math.isqrt(patches.shape[0])
    steps = torch.arange(side, device=patches.device)
    is_near = ((steps[:, None] - steps).abs() <= SURROUND).to(patches.dtype)
    blur = is_near / is_near.sum(1, keepdim=True)
    surround = blur @ (blur @ patches.unflatten(0, (side, side))).flatten(1)
    return (patches - surround.reshape(patches.shape)).square().sum(1)
