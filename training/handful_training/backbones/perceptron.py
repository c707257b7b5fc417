"""A linear classifier on a frozen trunk's features, with or without hidden layers."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.backbones.base import BackboneSection, LayeredBackbone
from handful_training.backbones.layers import linear, new_layer
from handful_training.backbones.norm import BatchNorm, NormConfig
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import split_views
from handful_training.parts.modulation import Film

MIN_VARIANCE = 1e-6
"""As a share of the first component's variance."""


class PerceptronConfig(BackboneSection):
    kind: Literal["head"] = "head"
    length: PositiveFloat = 10.0
    """Feature vectors are scaled to this length, so that one inner rate suits every trunk."""
    hidden_layers: NonNegativeInt = 0
    width: PositiveInt = 64
    norm: NormConfig = NormConfig()
    """The batch norm of the hidden layers."""
    views: PositiveInt = 1
    components: PositiveInt | None = None
    """Keep only this many principal components of each view, so that a gate for every weight is affordable."""

    def build(self, layout: Layout, steps: int) -> "Perceptron":
        if layout.has_pixels:
            raise SettingsError('backbone.kind = "head" reads the features of a frozen network: add a [trunk] section')
        if (self.components or 0) > (width := layout.view_width(self.views)):
            raise SettingsError(f"a view has only {width} features: lower backbone.components")
        return Perceptron(self, layout, steps)


class PrincipalComponents(nn.Module):
    """Features [n, views * width] to the first components of each view, each of unit variance."""

    mean: Tensor
    basis: Tensor

    def __init__(self, views: int, width: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(views, 1, width))
        self.register_buffer("basis", torch.eye(width, components).repeat(views, 1, 1))

    def fit(self, classes: Iterable[Tensor]) -> None:
        count, sums, products = 0, torch.zeros(()), torch.zeros(())
        for rows in classes:
            views = self._by_view(rows.cpu()).double()
            count, sums, products = count + len(rows), sums + views.sum(1, keepdim=True), products + views.mT @ views
        mean = sums / count
        variances, axes = torch.linalg.eigh(products / count - mean.mT @ mean)
        whitened = axes * (variances.clamp(min=0) + MIN_VARIANCE * variances[:, -1:]).rsqrt()[:, None]
        self.mean.copy_(mean)
        self.basis.copy_(whitened.flip(2)[..., : self.basis.shape[2]].nan_to_num(0, 0, 0))

    def forward(self, features: Tensor) -> Tensor:
        return ((self._by_view(features) - self.mean) @ self.basis).transpose(0, 1).flatten(1)

    def _by_view(self, features: Tensor) -> Tensor:
        return split_views(features, self.basis.shape[0]).transpose(0, 1)


class Perceptron(LayeredBackbone):
    """Each hidden layer is linear, batch norm and ReLU. Every layer adapts."""

    def __init__(self, config: PerceptronConfig, layout: Layout, steps: int) -> None:
        view_width = layout.view_width(config.views)
        widths = [config.views * (config.components or view_width), *[config.width] * config.hidden_layers]
        initial: Tensors = {}
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            initial |= new_layer(f"hidden{layer}", outputs, inputs)
        super().__init__(initial | new_layer("output", layout.ways, widths[-1]))
        self.reduce = PrincipalComponents(config.views, view_width, config.components) if config.components else None
        self.norms = nn.ModuleList(BatchNorm(width, config.norm, steps) for width in widths[1:])
        self.length, self.views, self.standard_size = config.length, config.views, widths[0]
        self.independent_targets = config.norm.running_statistics or not config.hidden_layers
        self.film_shape = (max(1, config.hidden_layers), widths[-1])
        self.description_size = widths[-1]

    def calibrate(self, classes: Iterable[Tensor]) -> None:
        if self.reduce is not None:
            self.reduce.fit(classes)

    def standard_layout(self, layout: Layout) -> Layout:
        return layout._replace(input_shape=(self.standard_size,))

    def standardise(self, inputs: Tensor) -> Tensor:
        return inputs if self.reduce is None else self.reduce(inputs)

    def encode(self, inputs: Tensor) -> Tensor:
        return self.length * functional.normalize(inputs, dim=1)

    def prepare(self, context: Film, features: Tensor) -> Tensor:
        return features if self.norms else context.apply(0, features)

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        return linear(weights, "output", self._hidden(weights, context, batch, step))

    def describe(self, weights: Tensors, context: Film, batch: Tensor) -> Tensor:
        return self._hidden(weights, context, batch, step=0)

    def _hidden(self, weights: Tensors, context: Film, rows: Tensor, step: int) -> Tensor:
        for layer, norm in enumerate(self.norms):
            rows = context.apply(layer, norm(linear(weights, f"hidden{layer}", rows), step)).relu()
        return rows
