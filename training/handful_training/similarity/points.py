"""From features to points, whose inner products in each view are all that the rest of the model reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from handful.heads.views import neutral_reader, view_columns
from handful_training.parts.layers import VIEW_EMBEDDING_SPREAD, count

VARIANCE_FLOOR = 0.05
"""Added to each channel's variance, as a share of its view's mean variance."""
CHANNELS_A_DIRECTION, SHRINKAGE, WHITENING = 4, 1, 0.8
"""The strongest quarter of the directions shrink by this power of their variance, to which the shrinkage is added."""
MIN_UNIT_WIDTH = 32
"""In a narrower view the length says too much to be dropped."""
ROUNDING, TINY = 1e-10, 1e-20
"""A view whose spread is under this share of its squared length is constant, and gets no weight.

Floors this small are clamps, since the ONNX exporter drops the addition of anything under 1e-8.
"""


class ViewReader(nn.Module):
    """Cuts a row of features into views of one width, and whitens them.

    For features of another encoder, the SDK passes neutral ones in their place.
    """

    columns: Tensor
    """[views, width]: where each value lies in the row."""
    mean: Tensor
    scale: Tensor
    """0 where a narrow view is padded."""
    nuisance: Tensor
    """[views, width, rank], in half precision: the directions in which the images of one class vary most."""
    unit: Tensor
    """[views, 1]: 1 for a view that is brought to unit length."""

    def __init__(self, widths: Sequence[int], embedding_size: int) -> None:
        super().__init__()
        rank = max(1, view_columns(widths)[0].shape[1] // CHANNELS_A_DIRECTION)
        neutral = {name: torch.from_numpy(each) for name, each in neutral_reader(widths, embedding_size, rank).items()}
        self.embeddings = nn.Parameter(VIEW_EMBEDDING_SPREAD * torch.randn_like(neutral.pop("embeddings")))
        for name, values in neutral.items():
            self.register_buffer(name, values)

    @torch.no_grad()
    def calibrate(self, classes: Iterable[Tensor], shrinkage: float = SHRINKAGE) -> None:
        """Whiten a network's views by their spread within a class. Narrow views are measurements, and keep theirs."""
        columns, is_real = self.columns.cpu(), self.scale.cpu() > 0
        is_full, means, covariance = is_real.all(1, keepdim=True), [], torch.zeros(())
        for rows in classes:
            views = rows.cpu()[:, columns].transpose(0, 1)
            means.append(views.mean(1))
            offsets = views - means[-1][:, None]
            covariance = covariance + offsets.mT @ offsets / len(rows)
        covariance = covariance / len(means)
        variance = covariance.diagonal(dim1=1, dim2=2)
        scale = (variance + VARIANCE_FLOOR * variance.mean(1, keepdim=True) + ROUNDING).rsqrt()
        spreads, directions = torch.linalg.eigh(covariance * scale[:, None] * scale[..., None])
        rank, spreads = self.nuisance.shape[2], spreads + shrinkage
        left = (spreads[:, -rank - 1 :][:, :1] / spreads[:, -rank:]) ** WHITENING
        self.mean.copy_(torch.stack(means).mean(0) * is_full)
        self.scale.copy_(torch.where(is_full, scale, is_real))
        self.nuisance.copy_(directions[..., -rank:] * ((1 - left).sqrt() * is_full)[:, None])
        self.unit.copy_(is_full & (columns.shape[1] >= MIN_UNIT_WIDTH))

    def forward(self, rows: Tensor) -> Tensor:
        """[n, D] to [n, views, width]. Training gives another encoder's features in that shape already."""
        if rows.dim() == 3:
            return rows
        # As whole rows of the transpose, since picking single values takes an index as large as they are.
        picked = rows.T.contiguous().index_select(0, self.columns.flatten()).unflatten(0, self.columns.shape).mT
        views, nuisance = (picked.contiguous() - self.mean[:, None]) * self.scale[:, None], self.nuisance.to(rows.dtype)
        views = views - inner_products(torch.bmm(views, nuisance), nuisance)
        lengths = self.unit * views.square().sum(2) + (1 - self.unit)
        return (views * lengths.clamp(min=TINY).rsqrt()[..., None]).transpose(0, 1)

    def embeddings_of(self, views: Tensor) -> Tensor:
        """What has been learned of each view. Nothing is known of another encoder's."""
        if self.training and views.shape[1] != len(self.embeddings):
            return self.embeddings.new_zeros(views.shape[1], self.embeddings.shape[1])
        return self.embeddings


class Frame(NamedTuple):
    """The origin and the unit of each view, which the support sets."""

    centre: Tensor
    """[views, width]"""
    spread: Tensor
    """[views]: the examples' mean squared distance from the centre."""
    presence: Tensor
    """[views]: 1, or 0 for a view in which all examples are the same."""
    relative_spread: Tensor
    """[views]: the spread as a share of the examples' squared length."""


class Points(NamedTuple):
    vectors: Tensor
    """[views, n, width]. A typical length is 1, and none is above the root of 2, however far out an image lies."""
    lengths: Tensor
    """[views, n], squared."""
    remoteness: Tensor
    """[views, n, 2]: how far each image is from the support, in the support's units and as an angle at the origin."""

    def at(self, rows: slice) -> "Points":
        return Points(*(part[:, rows] for part in self))


def inner_products(ours: Tensor, theirs: Tensor) -> Tensor:
    """[views, m, n]. `@` would broadcast, which the exported graph does by copying both sides."""
    return torch.bmm(ours, theirs.mT)


def frame_of(support: Tensor) -> Frame:
    centre = support.mean(0)
    spread = (support - centre).square().sum(2).sum(0) / (count(support[:, 0]) - 1).clamp(min=1)
    length = (centre.square().sum(1) + spread).clamp(min=TINY)
    floored = (spread + ROUNDING * length).clamp(min=TINY)
    return Frame(centre, floored, spread / floored, floored / length)


def points_of(features: Tensor, frame: Frame) -> Points:
    offsets = (features - frame.centre).transpose(0, 1)
    squares = offsets.square().sum(2)
    ratios = (squares / frame.spread[:, None]).clamp(max=1 / ROUNDING)
    softened = (ratios + 1) / 2
    vectors = offsets * ((squares + frame.spread[:, None]) / 2).rsqrt()[..., None]
    centre_square = frame.centre.square().sum(1, keepdim=True)
    along = centre_square + (offsets @ frame.centre[..., None])[..., 0]
    own_square = (squares + 2 * along - centre_square).clamp(min=TINY)
    cosine = (along / (own_square.sqrt() * centre_square.clamp(min=TINY).sqrt())).clamp(-1, 1)
    return Points(vectors, ratios / softened, torch.stack([softened.log().clamp(max=3), cosine], 2))
