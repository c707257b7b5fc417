"""Less work in a trunk's later blocks: like patches become one token, as in ToMe (Bolya et al. 2023).

In DINOv2-S, a small network keeps apart the patches that the class token will read, and low-rank corrections to the
later blocks win back some of what merging loses. `handful_training.distilling` learns both.
"""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from handful_training.trunks.transformer import NORM_EPSILON, Weights, linear

CENTRES = 0.5
"""Of the tokens that are left, the share that others may join. The rest are those that would lose most by joining."""
LEAST_IMPORTANCE = 0.5
"""Added to importances whose mean is 1, since most views read all the patches."""


class Tokens(NamedTuple):
    values: Tensor
    """[B, 1 + n, width], of which the first never merges, as it may be a class token."""
    members: Tensor | None = None
    """[B, 1 + patches, 1 + n], one-hot: the token that each of the first block's has become part of."""
    log_sizes: Tensor | None = None
    """[B, 1, 1, 1 + n], for attention."""


def learned_weights() -> Weights:
    return load_file(Path(__file__).with_suffix(".safetensors"))


def corrected(weights: Weights, learned: Weights) -> Weights:
    """A matrix gets the product of its `.up` and `.down`, and a vector its `.change`."""
    changed = dict(weights)
    for key, values in learned.items():
        name, _, kind = key.rpartition(".")
        if kind == "change":
            changed[name] = weights[name] + values
        elif kind == "up":
            changed[name] = weights[name] + F.linear(values, learned[f"{name}.down"])
    return changed


def importance_logits(normalised: Tensor, network: Weights) -> Tensor:
    """[B, n, 1], from tokens of zero mean and unit variance."""
    return linear(linear(normalised, network, "hidden").relu(), network, "logit")


def merged(tokens: Tokens, left: int, gain: Tensor, importance: Weights) -> Tokens:
    """Each patch's token goes where it adds the least variance, under the next norm's `gain`.

    Without a network for their `importance`, longer tokens count for more, which helps to keep outliers apart.
    """
    values = tokens.values - tokens.values.mean(-1, keepdim=True)  # Only norms read them, so this changes nothing.
    lengths = (_mean_squares(values) + NORM_EPSILON).sqrt()
    sizes = torch.ones_like(lengths) if tokens.members is None else tokens.members.sum(1)[..., None]
    with torch.no_grad():
        patches, patch_sizes = (values / lengths)[:, 1:], sizes[:, 1:]
        logits = importance_logits(patches, importance) if importance else lengths[:, 1:].log()
        masses = (logits + patch_sizes.log()).softmax(1)
        masses = masses + LEAST_IMPORTANCE * patch_sizes / patch_sizes.sum(1, keepdim=True)
        places = F.pad(1 + _places(patches * gain, masses, left), (1, 0))
        joined = (places[..., None] == torch.arange(1 + left)).to(values.dtype)
    new_sizes = torch.bmm(joined.mT, sizes)
    shares = (joined * sizes).mT / new_sizes
    means = torch.bmm(shares, values)
    # A mean is shorter than its members, so the later blocks would change it too much.
    means = means * (torch.bmm(shares, lengths) / (_mean_squares(means) + NORM_EPSILON).sqrt())
    members = joined if tokens.members is None else torch.bmm(tokens.members, joined)
    return Tokens(means, members, new_sizes.log().mT[:, None])


def _places(points: Tensor, masses: Tensor, left: int) -> Tensor:
    """[B, n]: each point's number among those that are left."""
    count = points.shape[1]
    spaced = min(count // 2, round(CENTRES * left))
    centres = [(2 * number + 1) * count // (2 * spaced) for number in range(spaced)]
    others = [number for number in range(count) if number not in centres]
    ours, our_masses = (each.index_select(1, torch.tensor(others)) for each in (points, masses))
    theirs, their_masses = (each.index_select(1, torch.tensor(centres)) for each in (points, masses))
    distances = _mean_squares(ours) + _mean_squares(theirs).mT - 2 / points.shape[2] * torch.bmm(ours, theirs.mT)
    least, nearest = (distances / (1 / our_masses + 1 / their_masses.mT)).min(2)
    lone = least.topk(left - spaced).indices
    nearest = nearest.scatter(1, lone, torch.arange(spaced, left).expand_as(lone))
    places = torch.cat([torch.arange(spaced).expand(points.shape[0], -1), nearest], 1)
    return places.index_select(1, torch.tensor([(centres + others).index(number) for number in range(count)]))


def _mean_squares(tokens: Tensor) -> Tensor:
    return (tokens * tokens).mean(2, keepdim=True)
