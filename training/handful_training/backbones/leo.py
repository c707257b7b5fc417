"""LEO (Rusu et al. 2019): encode each class of the support as a code, and decode the codes into a linear classifier."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone, BackboneSection
from handful_training.backbones.layers import cosines
from handful_training.parts.component import Layout, Shapes, Tensors
from handful_training.parts.layers import identity_like
from handful_training.parts.modulation import Modulation
from handful_training.parts.task import class_means, cross_entropy

CODES, OFFSETS = "codes", "offsets"
"""The weights that adapt: [N, code_size], and [N, D], which is added to the classifier that the codes decode to."""
MIN_DEVIATION = 1e-10
MIN_NOISE = 1e-6


class LeoConfig(BackboneSection):
    kind: Literal["leo"] = "leo"
    code_size: PositiveInt = 64
    length: PositiveFloat = 1.0
    """Feature vectors are scaled to this length. At 10, steps at the authors' rate diverge."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    divergence: NonNegativeFloat = 1e-3
    """The weight β of the codes' KL divergence from a standard normal."""
    encoder_penalty: NonNegativeFloat = 1e-9
    """The weight of the distance from the first codes to the adapted ones."""
    orthogonality: NonNegativeFloat = 1e-3
    """The weight of the correlations between the directions that a code's elements decode to."""

    def build(self, layout: Layout, steps: int) -> "Leo":
        if layout.has_pixels:
            raise SettingsError('backbone.kind = "leo" reads the features of a frozen network: add a [trunk] section')
        return Leo(self, layout)


class Sample(NamedTuple):
    """What chance adds to a training task. Outside training, codes and classifier are their distributions' means."""

    classifier_noise: Tensor | None = None
    divergence: Tensor | None = None


class Leo(Backbone[Sample, Tensor]):
    context_type = Sample
    fixed_ways = True

    def __init__(self, config: LeoConfig, layout: Layout) -> None:
        super().__init__({})
        (width,), ways, size = layout.input_shape, layout.ways, config.code_size
        self.config, self.description_size = config, width
        self.shapes: Shapes = {CODES: (ways, size), OFFSETS: (ways, width)}
        self.encoder = _linear(width, size)
        pair = 2 * size
        self.relation = nn.Sequential(
            _linear(pair, pair), nn.ReLU(), _linear(pair, pair), nn.ReLU(), _linear(pair, pair)
        )
        self.decoder = _linear(size, 2 * width)
        self.first_deviation = math.sqrt(2 / (width + ways))  # Glorot's
        self.noise_sizes = [(ways * layout.shots + layout.targets) * width, ways * size, ways * width]
        self.noise_size = sum(self.noise_sizes)

    @property
    def adapted(self) -> Shapes:
        return self.shapes

    @property
    def gated(self) -> Shapes:
        return {}

    def encode(self, inputs: Tensor) -> Tensor:
        return self.config.length * functional.normalize(inputs, dim=1)

    def encode_with_noise(self, inputs: Tensor, noise: Tensor) -> Tensor:
        is_kept = noise.split(self.noise_sizes)[0].view_as(inputs) >= self.config.dropout
        return self.encode(inputs) * is_kept / (1 - self.config.dropout)

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, Sample]:
        means, _ = self.code_distribution(features, labels)
        return self._weights(means), Sample()

    def start_with_noise(
        self, features: Tensor, labels: Tensor, modulation: Modulation, noise: Tensor
    ) -> tuple[Tensors, Sample]:
        _, for_codes, for_classifier = noise.split(self.noise_sizes)
        means, deviations = self.code_distribution(features, labels)
        codes = means + deviations * _normal(for_codes).view(self.shapes[CODES])
        divergence = ((means.square() + deviations.square() - 1) / 2 - deviations.log()).mean()
        return self._weights(codes), Sample(_normal(for_classifier).view(self.shapes[OFFSETS]), divergence)

    def code_distribution(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Means and deviations [N, code_size], from the relations of a class's images to all the support."""
        encoded = self.encoder(features)
        pairs = torch.cat(torch.broadcast_tensors(encoded[:, None], encoded[None]), 2)
        means, spreads = class_means(self.relation(pairs).mean(1), labels).chunk(2, 1)
        return means, _deviations(spreads, 0)

    def prepare(self, context: Sample, features: Tensor) -> Tensor:
        return features

    def forward(self, weights: Tensors, context: Sample, batch: Tensor, step: int) -> Tensor:
        classifier, spreads = self.decoder(weights[CODES]).chunk(2, 1)
        if context.classifier_noise is not None:
            classifier = classifier + _deviations(spreads, self.first_deviation) * context.classifier_noise
        return batch @ (classifier + weights[OFFSETS]).T

    def support_loss(self, weights: Tensors, context: Sample, batch: Tensor, labels: Tensor, step: int) -> Tensor:
        """The authors sum over the classes, and their rates suit that."""
        return self.shapes[CODES][0] * cross_entropy(self(weights, context, batch, step), labels)

    def describe(self, weights: Tensors, context: Sample, batch: Tensor) -> Tensor:
        return batch

    def auxiliary_loss(self, path: Sequence[Tensors], context: Sample) -> Tensor | float:
        if context.divergence is None:
            return 0.0
        correlations = cosines(self.decoder.weight.T, self.decoder.weight.T)
        return (
            self.config.divergence * context.divergence
            + self.config.encoder_penalty * (path[0][CODES] - path[-1][CODES].detach()).square().mean()
            + self.config.orthogonality * (correlations - identity_like(correlations)).square().mean()
        )

    def _weights(self, codes: Tensor) -> Tensors:
        return {CODES: codes, OFFSETS: codes.new_zeros(self.shapes[OFFSETS])}


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def _deviations(spreads: Tensor, at_zero: float) -> Tensor:
    return (spreads.expm1() + at_zero).clamp(min=MIN_DEVIATION)


def _normal(uniform: Tensor) -> Tensor:
    return math.sqrt(2) * (2 * uniform.clamp(MIN_NOISE, 1 - MIN_NOISE) - 1).erfinv()
