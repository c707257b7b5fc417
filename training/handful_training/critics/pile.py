"""The default model's critic: it labels the pile softly, and fits the head again to the support and the pile together.

Before each fit, networks weigh the views and the targets anew, and decide how much of the offset between the pile and
the support to take away. The last fit is all that the critic keeps. Each target's answer comes from that fit with the
target left out, so an image that arrives later is answered as it would have been in the pile.
"""

from typing import Any, Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from handful.core.errors import SettingsError
from handful_training.backbones.base import Backbone
from handful_training.backbones.set_head import REMOTENESS_MEASURES, Anchors, Answer, SetBatch, SetFit, SetHead
from handful_training.critics.base import Critic, CriticSection, StepLogits, UnlabelledTargets
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import GAIN, columns, count, identity_like, mlp
from handful_training.parts.state import flattened, rebuilt
from handful_training.parts.task import Prediction
from handful_training.similarity import regression
from handful_training.similarity.copies import Copies, copies_of
from handful_training.similarity.gates import LABEL_MEASURES, Gates, Views, label_measures, power_of, spread_measure
from handful_training.similarity.offsets import OFFSET_MEASURES, Origins, choose_origins, offset_measures, shares_of
from handful_training.similarity.points import inner_products
from handful_training.similarity.regression import PAIR_MEASURES, POINT_MEASURES, Evidence, Regression, bounded

USUAL_NOISE, PILE_MEASURES, ORIGIN_SETTINGS, LOGIT_MEASURES = 0.5, 4, 3, 2
COMPARED = 5
"""How many measures of a target and a class are also read against the pile's usual values for that class."""


class PileCriticConfig(CriticSection):
    kind: Literal["pile"] = "pile"
    steps: PositiveInt = 4

    def default_objective(self) -> dict[str, Any]:
        return {"kind": "pile"}

    def build(self, layout: Layout, backbone: Backbone) -> "PileCritic":
        if not isinstance(backbone, SetHead):
            raise SettingsError('the critic "pile" reads the backbone "set-head": use "sca" with others')
        return PileCritic(self.steps, backbone.width)


class Kept(NamedTuple):
    """The critic's last fit, on the anchors and the pile."""

    view_weights: Tensor
    vectors: Tensor
    lengths: Tensor
    origins: Origins
    regression: Regression
    classes: Tensor
    """[N, width]"""
    usual: Tensor
    """[N, 2, COMPARED]: the means over the whole pile, and over the class's own part of it."""


class Neighbourhood(NamedTuple):
    """The n points of a task, anchors first, as every step reads them."""

    products: Tensor
    """[views, n, n]"""
    lengths: Tensor
    power: Tensor
    in_pile: Tensor
    copies: Copies
    run_sizes: Tensor
    """[T]: how many near-copies each target has, itself among them."""
    spread: Tensor


class Earlier(NamedTuple):
    """What a step starts from."""

    state: Tensor
    answer: StepLogits
    views: Views
    agreement: Tensor
    points: Tensor
    """[T, POINT_MEASURES], from the last fit."""


class Refit(NamedTuple):
    """What one step makes of the soft labels."""

    views: Views
    origins: Origins
    regression: Regression
    held_out: Evidence
    classes: Tensor
    usual: Tensor


class PileCritic(Critic):
    gives_unknown = True
    keeps_pile = True

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        self.steps = steps
        self.step_embeddings = nn.Parameter(torch.zeros(steps, width))
        self.first_state = nn.Linear(width, width)
        self.refit = Refitter(width)
        self.of_neighbours = nn.Linear(width, width, bias=False)
        self.step, self.last_step = Revision(width), Revision(width)

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> list[StepLogits]:
        return self.read(targets.context, targets.batch)[0]

    def forward(self, weights: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> Prediction:
        (first, *_, last), kept = self.read(targets.context, targets.batch)
        return Prediction(first.classes, last.classes, first.unknown, last.unknown, kept=flattened("", kept._asdict()))

    def recall(self, kept: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> Prediction:
        answer = self.answer_new(targets.context, rebuilt(Kept, kept), targets.batch)
        return Prediction(targets.batch.logits, answer.classes, targets.batch.unknown, answer.unknown)

    def answer_new(self, context: SetFit, kept: Kept, batch: SetBatch) -> StepLogits:
        by_view, points = inner_products(batch.points.vectors, kept.vectors), batch.points
        copies = copies_of(context.copy_scale, by_view, points.lengths, kept.lengths).within(kept.origins.sides[:, 1])
        products = torch.tensordot(kept.view_weights, by_view, 1)
        products, lengths = kept.origins.of_new(products, kept.view_weights @ points.lengths)
        alike = regression.likeness(products, lengths, kept.regression.lengths, kept.regression.settings)
        return self._answer(regression.evidence_on_new(kept.regression, alike, copies), batch, kept.classes, kept.usual)

    def read(self, context: SetFit, batch: SetBatch) -> tuple[list[StepLogits], Kept]:
        anchors, views = context.anchors, context.views
        pile = slice(anchors.labels.shape[0], None)
        vectors = torch.cat([anchors.vectors, batch.points.vectors], 1)
        answer, state = StepLogits(batch.logits, batch.unknown), self.first_state(batch.state)
        around, fit, held_out = self.first_look(context, vectors, answer)
        answers = [answer]
        for step, embedding in enumerate(self.step_embeddings.unbind()):
            with torch.no_grad():
                labels = torch.cat([anchors.labels, _soft_labels(answer)])
                agreement = self.agreement(around, fit._replace(labels=labels), held_out)
            earlier = Earlier(state, answer, views, agreement, held_out.points[pile].detach())
            views, origins, fit, held_out, classes, usual = self.refit(around, anchors, batch, earlier, embedding)
            evidence = Evidence(*(part[pile] for part in held_out))
            if step + 1 < self.steps:
                nearby = self.of_neighbours((evidence.neighbours[:, pile] @ state.flatten(1)).reshape(state.shape))
                state, answer = self.step(state, evidence, batch, usual, classes + nearby, answer)
            else:
                answer = self._answer(evidence, batch, classes, usual)
            answers.append(answer)
        return answers, Kept(views.weights, vectors, around.lengths, origins, fit, classes, usual)

    def first_look(
        self, context: SetFit, vectors: Tensor, answer: StepLogits
    ) -> tuple[Neighbourhood, Regression, Evidence]:
        """The pile's near-copies, and a fit with the support's settings that shows its neighbours."""
        anchors, weights = context.anchors, context.views.weights
        products, lengths = inner_products(vectors, vectors), torch.linalg.vector_norm(vectors, dim=2).square()
        in_pile = torch.cat([torch.zeros_like(anchors.masses), torch.ones_like(answer.classes[:, 0])])
        allowed = torch.maximum(in_pile[:, None] * in_pile, identity_like(products))
        copies = copies_of(context.copy_scale, products, lengths, lengths).within(allowed)
        run_sizes = copies.all[anchors.labels.shape[0] :].sum(1).clamp(min=1)
        with torch.no_grad():
            fit, alike = regression.regress(
                torch.tensordot(weights, products, 1),
                weights @ lengths,
                torch.cat([anchors.labels, _soft_labels(answer)]),
                torch.cat([anchors.masses, 1 / run_sizes]),
                USUAL_NOISE * torch.cat([torch.ones_like(anchors.masses), run_sizes]),
                context.regression.settings,
            )
            held_out = regression.evidence_on_own(fit, alike, copies)
        spread, power = spread_measure(context.frame), power_of(products, lengths)
        return Neighbourhood(products, lengths, power, in_pile, copies, run_sizes, spread), fit, held_out

    def agreement(self, around: Neighbourhood, fit: Regression, held_out: Evidence) -> Tensor:
        """[views, k]: how well each view agrees with the soft labels, and how the pile lies in it."""
        products, lengths = around.products, around.lengths
        of_labels = label_measures(products, lengths, around.power, fit, held_out, 1 - around.copies.all)
        of_offset = offset_measures(products, lengths, shares_of(fit.labels, fit.masses, around.in_pile))
        return torch.cat([of_labels, of_offset, around.spread], 1)

    def _answer(self, evidence: Evidence, batch: SetBatch, classes: Tensor, usual: Tensor) -> StepLogits:
        state, before = self.first_state(batch.state), StepLogits(batch.logits, batch.unknown)
        answer: StepLogits = self.last_step(state, evidence, batch, usual, classes.expand_as(state), before)[1]
        return answer


class Refitter(nn.Module):
    """Weighs the views and the targets, moves the origins, and fits the anchors and the softly labelled pile."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.describe_target = mlp(width + POINT_MEASURES + 2, width, width)
        self.describe_task = mlp(2 * width + PILE_MEASURES, width, width)
        self.gates = Gates(LABEL_MEASURES + OFFSET_MEASURES + 1, width)
        self.settings = mlp(2 * width, width, regression.SETTINGS + ORIGIN_SETTINGS + 2, zero_output=True)
        self.target_weights = mlp(width, width, 2, zero_output=True)
        self.describe_class = mlp(3 * width + 2, width, width)

    def forward(
        self, around: Neighbourhood, anchors: Anchors, batch: SetBatch, earlier: Earlier, embedding: Tensor
    ) -> Refit:
        state, answer, shares = earlier.state, earlier.answer, 1 / around.run_sizes
        likely, unknown, soft = answer.classes.exp(), _sigmoid(answer.unknown), _soft_labels(answer)
        certainty = GAIN * likely.square().sum(1, keepdim=True)
        of_target = [(likely[..., None] * state).sum(1), earlier.points, GAIN * unknown[:, None], certainty]
        targets = self.describe_target(torch.cat(of_target, 1))
        log_mass, log_noise = self.target_weights(targets + embedding).unbind(1)
        target_masses = shares * bounded(2 * log_mass, 4).exp()
        held, sizes = soft * target_masses[:, None], shares @ soft
        classes = (held[..., None] * state).sum(0) / (held.sum(0)[:, None] + 1)
        of_task = [shares @ targets / shares.sum(), classes.mean(0), _pile_measures(sizes, shares.sum())]
        task = self.describe_task(torch.cat(of_task)) + embedding

        views, summary = self.gates(earlier.views, earlier.agreement, task)
        whole = torch.cat([task, summary])
        factors, origin_settings, noise_factors = self.settings(whole).split([regression.SETTINGS, ORIGIN_SETTINGS, 2])
        labels, masses = torch.cat([anchors.labels, soft]), torch.cat([anchors.masses, target_masses])
        mixed = torch.tensordot(views.weights, around.products, 1)
        origins = choose_origins(mixed, shares_of(labels, masses, around.in_pile), around.in_pile, origin_settings)
        anchor_noise = (anchors.noise + regression.MIN_NOISE) * bounded(2 * noise_factors[0], 3).exp()
        target_noise = USUAL_NOISE * around.run_sizes * bounded(2 * (log_noise + noise_factors[1]), 6).exp()
        fit, alike = regression.regress(
            *origins.of_own(mixed, views.weights @ around.lengths),
            labels,
            masses,
            torch.cat([anchor_noise, target_noise]),
            regression.settings_from(factors),
        )
        held_out = regression.evidence_on_own(fit, alike, around.copies)

        of_size = columns((sizes + 0.5).log() / 2, (sizes / shares.sum() + 0.01).log() / 2 + 1)
        classes = self.describe_class(torch.cat([classes, whole.expand(classes.shape[0], -1), of_size], 1))
        compared = _compared(held_out.pairs[anchors.labels.shape[0] :], batch)
        of_pile = torch.tensordot(target_masses, compared, 1) / (target_masses.sum() + 2)
        of_members = (compared * held[..., None]).sum(0) / (held.sum(0)[:, None] + 1)
        return Refit(views, origins, fit, held_out, classes, torch.stack([of_pile, of_members], 1))


class Revision(nn.Module):
    """Updates the state of each target and class from new evidence, and then the answer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        measures = PAIR_MEASURES + 2 * COMPARED
        self.read_pair = nn.Linear(width + measures + LOGIT_MEASURES, width)
        self.read_point = nn.Linear(width + POINT_MEASURES + REMOTENESS_MEASURES + 1, width, bias=False)
        self.update = nn.Sequential(nn.SiLU(), mlp(width, width, width))
        self.norm = nn.LayerNorm(width)
        self.answer = Answer(width, measures)
        self.answer.start_as_self_training()

    def forward(
        self,
        state: Tensor,
        evidence: Evidence,
        batch: SetBatch,
        usual: Tensor,
        surroundings: Tensor,
        answer: StepLogits,
    ) -> tuple[Tensor, StepLogits]:
        likely, unknown = answer.classes.exp(), _sigmoid(answer.unknown)
        so_far = torch.stack([GAIN * likely, bounded(answer.classes, 8) / 2 + 1], 2)
        of_point = torch.cat(
            [(likely[:, None] @ state)[:, 0], evidence.points, batch.remoteness, GAIN * unknown[:, None]], 1
        )
        pairs = torch.cat([evidence.pairs, (_compared(evidence.pairs, batch)[:, :, None] - usual).flatten(2)], 2)
        inputs = self.read_pair(torch.cat([state, pairs, so_far], 2)) + self.read_point(of_point)[:, None]
        state = self.norm(state + self.update(inputs + surroundings))
        logits, change = self.answer(state / 2, pairs, bounded(answer.classes, 20))
        return state, StepLogits(logits, answer.unknown + change)


def _compared(pairs: Tensor, batch: SetBatch) -> Tensor:
    first = batch.logits - batch.logits.mean(1, keepdim=True)
    return torch.cat([pairs[..., : COMPARED - 1], bounded(first, 8)[..., None] / 2], 2)


def _sigmoid(unknown: Tensor | None) -> Tensor:
    assert unknown is not None
    return unknown.sigmoid()


def _soft_labels(answer: StepLogits) -> Tensor:
    return answer.classes.exp() * (1 - _sigmoid(answer.unknown))[:, None]


def _pile_measures(sizes: Tensor, size: Tensor) -> Tensor:
    """The pile's size, its classes, and how evenly it seems to be spread over them."""
    shares, ways = (sizes + 0.01) / (sizes + 0.01).sum(), count(sizes[:, None])
    entropy = -(shares * shares.log()).sum()
    return torch.stack([size.log() / 2 - 2, ways.log() - 1.5, entropy - 1, GAIN * (entropy - ways.log()) + 1])
