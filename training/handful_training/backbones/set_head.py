"""The default model's head: a class is a set of examples, and features are read only through their similarities.

Kernel ridge regression is fitted twice. From the first fit, in which each example is predicted by the others, networks
set the views' gates, the kernel and each example's weight. Another network turns the second fit's evidence into logits.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone, BackboneSection
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import EXCLUDED, GAIN, columns, count, mlp
from handful_training.parts.modulation import Modulation
from handful_training.similarity import regression
from handful_training.similarity.anchors import anchor_members
from handful_training.similarity.copies import CopyRuler, CopyScale, copies_of
from handful_training.similarity.gates import (
    LABEL_MEASURES,
    Gates,
    Views,
    label_measures,
    power_of,
    spread_measure,
    weigh,
)
from handful_training.similarity.points import Frame, Points, ViewReader, frame_of, inner_products, points_of
from handful_training.similarity.regression import PAIR_MEASURES, POINT_MEASURES, Evidence, Regression, bounded

USUAL_NOISE, SCORE_GAIN, SIZE_MEASURES, REMOTENESS_MEASURES = 0.1, 3, 4, 4
SELF_TRAINING = {regression.SCORE: 0.45, regression.CLASS_MEAN: 0.25, regression.VOTES: 0.08}
TYPICAL_DOUBT, NO_DOUBT, TYPICAL_UNKNOWN = -3, -12.0, -2
"""Logits in an untrained model, and that of a wrong label for the only example of a class."""


class SetHeadConfig(BackboneSection):
    kind: Literal["set-head"] = "set-head"
    width: PositiveInt = 48
    """Of the hidden layers."""

    def build(self, layout: Layout, passes: int) -> "SetHead":
        if layout.has_pixels:
            raise SettingsError("the set head reads a frozen trunk's features: add a [trunk] section")
        return SetHead(layout.output_widths or layout.input_shape, self.width)


class Anchors(NamedTuple):
    """The support as the critic reads it. Each anchor is an example, or the mean of a few like ones."""

    vectors: Tensor
    labels: Tensor
    masses: Tensor
    noise: Tensor


class SetFit(NamedTuple):
    frame: Frame
    views: Views
    remoteness_weights: Tensor
    """[2, views]"""
    copy_scale: CopyScale
    vectors: Tensor
    """[views, S, width]"""
    regression: Regression
    classes: Tensor
    """[N, width]: what the support says of each class, and of the task."""
    doubt: Tensor
    anchors: Anchors


class SetBatch(NamedTuple):
    points: Points
    remoteness: Tensor
    """[n, REMOTENESS_MEASURES]"""
    state: Tensor
    """[n, N, width], for each image and class."""
    logits: Tensor
    unknown: Tensor
    smoother: Tensor

    def at(self, rows: slice) -> "SetBatch":
        return SetBatch(self.points.at(rows), *(part[rows] for part in self[1:]))


class SetHead(Backbone[SetFit, SetBatch]):
    context_type = SetFit
    head_kind = "sets"
    gives_doubt = True
    takes_steps = False

    def __init__(self, output_widths: Sequence[int], width: int) -> None:
        super().__init__({})
        self.width = width
        self.reader = ViewReader(output_widths, width)
        self.view_prior = nn.Linear(width, 3, bias=False)
        nn.init.zeros_(self.view_prior.weight)
        self.copy_ruler = CopyRuler()
        self.first_settings = nn.Parameter(torch.zeros(regression.SETTINGS))
        self.first_reading, self.second_reading = ExampleReader(width), ExampleReader(width)
        self.gates = Gates(LABEL_MEASURES + 1, width)
        self.settings = mlp(2 * width, width, regression.SETTINGS + 1, zero_output=True)
        self.example_weights = mlp(width, width, 2, zero_output=True)
        self.doubt_head = mlp(width, width, 1)
        self.describe_class = mlp(3 * width, width, width)
        self.read_pair = nn.Linear(PAIR_MEASURES, width)
        self.read_point = nn.Linear(POINT_MEASURES + REMOTENESS_MEASURES, width, bias=False)
        self.pair_layers = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.answer = Answer(width)

    def calibrate(self, classes: Iterable[Tensor]) -> None:
        self.reader.calibrate(classes)

    @torch.no_grad()
    def shift_first_logits(self, views: slice, change: float) -> None:
        """Reweigh these views in the first fit, by the least change to their embeddings that keeps the other priors."""
        self.reader.embeddings[views] += change * torch.linalg.pinv(GAIN * self.view_prior.weight)[:, 0]

    def standardise(self, inputs: Tensor) -> Tensor:
        views: Tensor = self.reader(inputs)
        return views

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, SetFit]:
        return {}, self.fit(features, labels, self.reader.embeddings_of(features))

    def fit(self, features: Tensor, labels: Tensor, embeddings: Tensor) -> SetFit:
        frame = frame_of(features)
        points = points_of(features, frame)
        products = inner_products(points.vectors, points.vectors)
        priors = (weigh(GAIN * each, frame.presence) for each in self.view_prior(embeddings).unbind(1))
        usual, remoteness_weights, copy_weights = priors
        copy_scale = self.copy_ruler(frame, copy_weights)
        copies = copies_of(copy_scale, products, points.lengths, points.lengths).within(labels @ labels.T)
        run_sizes = copies.all.sum(1).clamp(min=1)

        def fitted(
            weights: Tensor, masses: Tensor, noise: Tensor, factors: Tensor
        ) -> tuple[Regression, Tensor, Evidence]:
            mixed, settings = torch.tensordot(weights, products, 1), regression.settings_from(factors)
            masses, noise = masses / run_sizes, noise * run_sizes
            fit, alike = regression.regress(mixed, weights @ points.lengths, labels, masses, noise, settings)
            return fit, alike.distances, regression.evidence_on_own(fit, alike, copies)

        ones = labels.sum(1)
        fit, _, held_out = fitted(usual, ones, GAIN * USUAL_NOISE * ones, self.first_settings)
        examples, _, task = self.first_reading(held_out, labels, run_sizes)
        power = power_of(products, points.lengths)
        measures = label_measures(products, points.lengths, power, fit, held_out, 1 - copies.all)
        measures = torch.cat([measures, spread_measure(frame)], 1)
        views, summary = self.gates(Views(embeddings, frame.presence, usual), measures, task)
        factors = self.settings(torch.cat([task, summary]))
        log_mass, log_noise = self.example_weights(examples).T
        masses, noise = bounded(log_mass, 2).exp(), USUAL_NOISE * bounded(2 * log_noise + factors[-1], 5).exp()

        fit, distances, held_out = fitted(views.weights, masses, noise, factors[:-1])
        examples_again, classes, task = self.second_reading(held_out, labels, run_sizes)
        classes = self.describe_class(torch.cat(torch.broadcast_tensors(classes, task, summary), 1))
        doubt = GAIN * self.doubt_head(examples + examples_again)[:, 0] + TYPICAL_DOUBT
        members = anchor_members(labels, distances, held_out.points[:, 0])
        means = members / members.sum(1, keepdim=True).clamp(min=1)
        anchor_noise = 1 / (members @ (1 / (noise * run_sizes)) + regression.MIN_MASS)
        return SetFit(
            frame,
            views,
            torch.stack([remoteness_weights, views.weights]),
            copy_scale,
            points.vectors,
            fit,
            classes,
            torch.where(labels @ labels.sum(0) > 1, doubt, NO_DOUBT),
            Anchors(means @ points.vectors, means @ labels, members @ fit.masses, anchor_noise),
        )

    def prepare(self, context: SetFit, features: Tensor) -> SetBatch:
        points, fit, weights = points_of(features, context.frame), context.regression, context.views.weights
        products = torch.tensordot(weights, inner_products(points.vectors, context.vectors), 1)
        alike = regression.likeness(products, weights @ points.lengths, fit.lengths, fit.settings)
        evidence = regression.evidence_on_new(fit, alike)
        remoteness = GAIN * torch.tensordot(context.remoteness_weights, points.remoteness, 1).transpose(0, 1).flatten(1)
        of_point = self.read_point(torch.cat([evidence.points, remoteness], 1))
        state = self.pair_layers(self.read_pair(evidence.pairs) + of_point[:, None] + context.classes)
        logits, unknown = self.answer(state, evidence.pairs, SCORE_GAIN * evidence.pairs[..., 0])
        return SetBatch(points, remoteness, state, logits, unknown + TYPICAL_UNKNOWN, evidence.smoother)

    def forward(self, weights: Tensors, context: SetFit, batch: SetBatch, step: int) -> Tensor:
        return batch.logits

    def influence(self, batch: SetBatch) -> Tensor:
        return batch.smoother

    def doubt(self, context: SetFit) -> Tensor:
        return context.doubt


class ExampleReader(nn.Module):
    """Describes each example, each class and the task, from how the examples predict each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = mlp(2 * PAIR_MEASURES + POINT_MEASURES + SIZE_MEASURES, width, width)
        self.compare = nn.Linear(2 * width, width, bias=False)

    def forward(self, held_out: Evidence, labels: Tensor, run_sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares = labels / run_sizes[:, None]
        shots = shares.sum(0)
        own_shots = labels @ shots
        rival = (GAIN * (held_out.pairs[..., 0] - EXCLUDED * labels)).softmax(1)
        own_and_rival = (torch.stack([labels, rival], 1) @ held_out.pairs).flatten(1)
        sizes = columns(own_shots.log() - 1, 2 / own_shots, count(labels.T).log() - 1.5, shots.sum().log() / 2 - 1.5)
        examples = self.read(torch.cat([own_and_rival, held_out.points, sizes], 1))
        classes = (shares / shots).T @ examples
        task = (shots.sqrt() / shots.sqrt().sum()) @ classes
        compared = self.compare(torch.cat([classes, task.expand_as(classes)], 1))
        return examples + labels @ compared, classes, task


class Answer(nn.Module):
    """Revises logits [n, N] from the state and the measures of each pair, and gives the logit [n] of `unknown`."""

    def __init__(self, width: int, measures: int = PAIR_MEASURES) -> None:
        super().__init__()
        self.of_state, self.of_measures = nn.Linear(width, 1, bias=False), nn.Linear(measures, 1, bias=False)
        self.of_target = mlp(width + 1, width, 3, zero_output=True)
        nn.init.zeros_(self.of_state.weight)
        nn.init.zeros_(self.of_measures.weight)

    @torch.no_grad()
    def start_as_self_training(self) -> None:
        """Untrained, it then mixes its earlier answer with the new evidence. From zero it would learn far slower."""
        self.get_parameter("of_target.2.bias")[0] = -1
        self.of_measures.weight[0, list(SELF_TRAINING)] = torch.tensor(list(SELF_TRAINING.values()))

    def forward(self, state: Tensor, measures: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        likely = logits.softmax(1)
        pooled = torch.cat([(likely[:, None] @ state)[:, 0], 2 * likely.square().sum(1, keepdim=True)], 1)
        kept, gain, unknown = self.of_target(pooled)[:, :, None].unbind(1)
        change = (GAIN * self.of_state(state) + self.of_measures(measures))[..., 0]
        revised = 2 * kept.sigmoid() * logits + GAIN * functional.softplus(gain) * change
        return revised.log_softmax(1), GAIN * unknown[:, 0]
