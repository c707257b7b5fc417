"""The heat of each patch of an image: the error of rebuilding it from patches of the normal class."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from handful_training.backbones.patch_memory import (
    FAR,
    NEIGHBOURS,
    PatchGrid,
    best_rotation,
    coreset,
    masked_cosines,
    residuals,
    unit,
    vectors_of,
    whitener,
)
from handful_training.backbones.patch_spots import SPOTS, Spots
from handful_training.parts.looping import for_each

MIN_HEAT = MIN_LENGTH = 1e-3
SAMPLE_SHARE, SAMPLE_PARTS = 4, 2
THINNING, SUSPECT_SHARE = 4, 8
RESIDUAL_PENALTY, PATCH_PENALTY = 3, 0.3
SURROUND, CONTRAST_POWER = 2, 0.3
"""A patch is compared with those up to this many steps away. If it resembles them, its heat is reduced."""
MAP_FALL = 1.5
"""Heat relative to the peak is raised to this power, so that scaling up a strong defect does not mark good patches."""


class NormalModel(NamedTuple):
    memory: Tensor
    sample: Tensor
    """A smaller set of normal patches, drawn at random."""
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


def fit_normal_model(grid: PatchGrid, defective: Tensor, copies: Tensor, size: int) -> tuple[NormalModel, OwnPatches]:
    """Fit the model to the examples that are not `defective`, with a memory of `size` patches."""
    sampled = grid.take(grid.random_priorities() - FAR * defective[:, None], size // SAMPLE_SHARE)
    sample, owners = sampled.patches, grid.owners(sampled)
    kept = coreset(grid, 1 - defective, sample[::2], size)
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
    lengths = ((kept.patches - centre) @ patch_whitener).norm(dim=1).clamp(min=MIN_LENGTH)
    return NormalModel(kept.patches, sample, centre, residual_whitener, patch_whitener, 1 / lengths), own


def inspect(
    grid: PatchGrid, normal: NormalModel, rotations: Tensor, own: OwnPatches | None = None
) -> tuple[Spots, Tensor]:
    """Each image's spots and all its patches' heat, in the rotation that fits best."""

    def inspect_one(row: Tensor, *tensors: Tensor) -> list[Tensor]:
        *left_out, all_rotations = tensors[: -len(normal)]
        return _inspect_image(
            vectors_of(row, grid.width), NormalModel(*tensors[-len(normal) :]), all_rotations, *left_out
        )

    shared = [rotations.to(normal.memory.dtype), *normal]
    log_heat, directions, heat = for_each(inspect_one, [grid.features, *(own or ())], shared)
    return Spots(log_heat, directions[:, 1:], directions[:, 0]), heat


def _inspect_image(
    vectors: Tensor,
    normal: NormalModel,
    rotations: Tensor,
    in_sample: Tensor | None = None,
    in_memory: Tensor | None = None,
) -> list[Tensor]:
    rotated = vectors @ best_rotation(vectors[1:], rotations, normal.sample, in_sample)
    mean, patches = rotated[:1], unit(rotated[1:])
    texture_weight = vectors[1:].square().sum(1).clamp(max=1)
    heat = _heat(patches, texture_weight * _contrast(patches) ** CONTRAST_POWER, normal, in_memory)
    first_peaks, places = heat.topk(SPOTS)
    rarity = _rarity(unit(vectors[1:][places] @ rotations), normal, in_memory)
    peaks, order = (first_peaks * rarity + MIN_HEAT).topk(SPOTS)
    directions = normal.whitened(torch.cat([mean, patches[places[order]]]))
    # Rarity is better at detecting a defect but worse at locating it, so it only scales the map.
    return [peaks.log(), directions, peaks[0] * (heat / first_peaks[0]) ** MAP_FALL]


def _heat(patches: Tensor, weights: Tensor, normal: NormalModel, left_out: Tensor | None) -> Tensor:
    """Every patch is rebuilt from a part of the memory, and only the hottest from all of it, which halves the time."""

    def measured(patches: Tensor, weights: Tensor, memory: Tensor, left_out: Tensor | None) -> Tensor:
        return weights * (residuals(patches, memory, left_out) @ normal.residual_whitener).square().sum(1) + MIN_HEAT

    rough = measured(patches, weights, _thinned(normal.memory), None if left_out is None else _thinned(left_out))
    overstated, suspects = rough.topk(max(SPOTS, patches.shape[0] // SUSPECT_SHARE))
    exact = measured(patches[suspects], weights[suspects], normal.memory, left_out)
    return (rough * exact.sum() / overstated.sum()).scatter(0, suspects, exact)


def _thinned(of_memory: Tensor) -> Tensor:
    return of_memory.unflatten(0, (NEIGHBOURS, -1))[:, ::THINNING].flatten(0, 1)


def _rarity(rotated: Tensor, normal: NormalModel, left_out: Tensor | None) -> Tensor:
    """For spots [rotations, SPOTS, width]: the whitened cosine distance to the nearest kept patch, in any rotation."""
    probes = normal.whitened(rotated.flatten(0, 1)) @ normal.patch_whitener.T
    # No scale is under a half, so a patch that is left out stays beyond all others.
    alike = (masked_cosines(probes, normal.memory, left_out) - probes @ normal.centre[:, None]) * normal.memory_scales
    return (1 - alike.amax(1).unflatten(0, (-1, SPOTS)).amax(0)).clamp(0, 1)


def _contrast(patches: Tensor) -> Tensor:
    """The squared distance of each patch of a square from the mean of its surround."""
    side = math.isqrt(patches.shape[0])
    steps = torch.arange(side, device=patches.device)
    is_near = ((steps[:, None] - steps).abs() <= SURROUND).to(patches.dtype)
    blur = is_near / is_near.sum(1, keepdim=True)
    surround = blur @ (blur @ patches.unflatten(0, (side, side))).flatten(1)
    return (patches - surround.reshape(patches.shape)).square().sum(1)
