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
from handful_training.backbones.set_head import REMOTENESS_MEASURES, Answer, SetBatch, SetFit, SetHead
from handful_training.critics.base import Critic, CriticSection, StepLogits, UnlabelledTargets
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.layers import GAIN, columns, count, mlp
from handful_training.parts.state import flattened, rebuilt
from handful_training.parts.task import Prediction
from handful_training.similarity import regression
from handful_training.similarity.gates import LABEL_MEASURES, Gates, label_measures, power_of, spread_measure
from handful_training.similarity.offsets import OFFSET_MEASURES, Origins, choose_origins, offset_measures, shares_of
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
    origins: Origins
    regression: Regression
    classes: Tensor
    """[N, width]"""
    usual: Tensor
    """[N, 2, COMPARED]: the means over the whole pile, and over the class's own part of it."""


class PileCritic(Critic):
    gives_unknown = True
    keeps_pile = True

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        self.steps = steps
        self.step_embeddings = nn.Parameter(torch.zeros(steps, width))
        self.first_state = nn.Linear(width, width)
        self.describe_target = mlp(width + POINT_MEASURES + 2, width, width)
        self.describe_task = mlp(2 * width + PILE_MEASURES, width, width)
        self.gates = Gates(LABEL_MEASURES + OFFSET_MEASURES + 1, width)
        self.settings = mlp(2 * width, width, regression.SETTINGS + ORIGIN_SETTINGS + 2, zero_output=True)
        self.target_weights = mlp(width, width, 2, zero_output=True)
        self.describe_class = mlp(3 * width + 2, width, width)
        self.of_neighbours = nn.Linear(width, width, bias=False)
        self.step, self.last_step = Revision(width), Revision(width)

    def logits_by_step(self, weights: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> list[StepLogits]:
        return self.read(targets.context, targets.batch)[0]

    def forward(self, weights: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> Prediction:
        (first, *_, last), kept = self.read(targets.context, targets.batch)
        return Prediction(first.classes, last.classes, first.unknown, last.unknown, kept=flattened("", kept._asdict()))

    def recall(self, kept: Tensors, targets: UnlabelledTargets[SetFit, SetBatch]) -> Prediction:
        answer = self.answer_new(rebuilt(Kept, kept), targets.batch)
        return Prediction(targets.batch.logits, answer.classes, targets.batch.unknown, answer.unknown)

    def answer_new(self, kept: Kept, batch: SetBatch) -> StepLogits:
        products = torch.tensordot(kept.view_weights, batch.points.vectors @ kept.vectors.mT, 1)
        products, lengths = kept.origins.of_new(products, kept.view_weights @ batch.points.lengths)
        alike = regression.likeness(products, lengths, kept.regression.lengths, kept.regression.settings)
        return self._answer(regression.evidence_on_new(kept.regression, alike), batch, kept.classes, kept.usual)

    def read(self, context: SetFit, batch: SetBatch) -> tuple[list[StepLogits], Kept]:
        anchors, views = context.anchors, context.views
        pile = slice(anchors.labels.shape[0], None)
        vectors = torch.cat([anchors.vectors, batch.points.vectors], 1)
        products = vectors @ vectors.mT
        lengths = torch.cat([anchors.vectors.square().sum(2), batch.points.lengths], 1)
        power = power_of(products)
        in_pile = torch.cat([torch.zeros_like(anchors.masses), torch.ones_like(batch.unknown)])

        answer, state = StepLogits(batch.logits, batch.unknown), self.first_state(batch.state)
        answers, labels = [answer], torch.cat([anchors.labels, _soft_labels(answer)])
        masses = torch.cat([anchors.masses, torch.ones_like(batch.unknown)])
        # A first fit with the support's settings shows the pile's neighbours and near-copies.
        fit, alike = regression.regress(
            torch.tensordot(views.weights, products, 1).detach(),
            (views.weights @ lengths).detach(),
            labels.detach(),
            masses.detach(),
            USUAL_NOISE * torch.ones_like(masses),
            context.regression.settings.detach(),
        )
        held_out = regression.evidence_on_own(fit, alike)
        for step, embedding in enumerate(self.step_embeddings.unbind()):
            likely, unknown = answer.classes.exp(), _sigmoid(answer.unknown)
            of_target = [(likely[:, None] @ state)[:, 0], held_out.points[pile], GAIN * unknown[:, None]]
            targets = self.describe_target(torch.cat([*of_target, GAIN * likely.square().sum(1, keepdim=True)], 1))
            log_mass, log_noise = self.target_weights(targets + embedding).T
            target_masses = bounded(2 * log_mass, 4).exp()
            labels = torch.cat([anchors.labels, _soft_labels(answer)])
            held = labels[pile] * target_masses[:, None]
            classes = (held.T[:, None] @ state.transpose(0, 1))[:, 0] / (held.sum(0)[:, None] + 1)
            task = self.describe_task(torch.cat([targets.mean(0), classes.mean(0), _pile_measures(labels[pile])]))
            task = task + embedding

            masses = torch.cat([anchors.masses, target_masses])
            measures = [
                label_measures(products, lengths, power, fit._replace(labels=labels), held_out),
                offset_measures(products, lengths, shares_of(labels, masses, in_pile)),
                spread_measure(context.frame),
            ]
            views, summary = self.gates(views, torch.cat(measures, 1), task)
            factors, origin_settings, noise_factors = self.settings(torch.cat([task, summary])).split(
                [regression.SETTINGS, ORIGIN_SETTINGS, 2]
            )
            mixed = torch.tensordot(views.weights, products, 1)
            origins = choose_origins(mixed, shares_of(labels, masses, in_pile), in_pile, origin_settings)
            anchor_noise = (anchors.noise + regression.MIN_NOISE) * bounded(2 * noise_factors[0], 3).exp()
            noise = torch.cat([anchor_noise, USUAL_NOISE * bounded(2 * (log_noise + noise_factors[1]), 6).exp()])
            settings = regression.settings_from(factors)
            fit, alike = regression.regress(
                *origins.of_own(mixed, views.weights @ lengths), labels, masses, noise, settings
            )
            held_out = regression.evidence_on_own(fit, alike)
            evidence = Evidence(*(part[pile] for part in held_out))

            sizes = columns((labels[pile].sum(0) + 0.5).log() / 2, (labels[pile].mean(0) + 0.01).log() / 2 + 1)
            whole = torch.cat([task, summary]).expand(classes.shape[0], -1)
            classes = self.describe_class(torch.cat([classes, whole, sizes], 1))
            compared = _compared(evidence, batch)
            of_members = (compared * held[..., None]).sum(0) / (held.sum(0)[:, None] + 1)
            usual = torch.stack(
                [torch.tensordot(target_masses, compared, 1) / (target_masses.sum() + 2), of_members], 1
            )
            if step + 1 < self.steps:
                nearby = self.of_neighbours((evidence.neighbours[:, pile] @ state.flatten(1)).reshape(state.shape))
                state, answer = self.step(state, evidence, batch, usual, classes + nearby, answer)
            else:
                answer = self._answer(evidence, batch, classes, usual)
            answers.append(answer)
        return answers, Kept(views.weights, vectors, origins, fit, classes, usual)

    def _answer(self, evidence: Evidence, batch: SetBatch, classes: Tensor, usual: Tensor) -> StepLogits:
        before = StepLogits(batch.logits, batch.unknown)
        answer: StepLogits = self.last_step(self.first_state(batch.state), evidence, batch, usual, classes, before)[1]
        return answer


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
        pairs = torch.cat([evidence.pairs, (_compared(evidence, batch)[:, :, None] - usual).flatten(2)], 2)
        inputs = self.read_pair(torch.cat([state, pairs, so_far], 2)) + self.read_point(of_point)[:, None]
        state = self.norm(state + self.update(inputs + surroundings))
        logits, change = self.answer(state / 2, pairs, bounded(answer.classes, 20))
        return state, StepLogits(logits, answer.unknown + change)


def _compared(evidence: Evidence, batch: SetBatch) -> Tensor:
    first = batch.logits - batch.logits.mean(1, keepdim=True)
    return torch.cat([evidence.pairs[..., : COMPARED - 1], bounded(first, 8)[..., None] / 2], 2)


def _sigmoid(unknown: Tensor | None) -> Tensor:
    assert unknown is not None
    return unknown.sigmoid()


def _soft_labels(answer: StepLogits) -> Tensor:
    return answer.classes.exp() * (1 - _sigmoid(answer.unknown))[:, None]


def _pile_measures(labels: Tensor) -> Tensor:
    """The pile's size, its classes, and how evenly it seems to be spread over them."""
    shares, ways = (labels.sum(0) + 0.01) / (labels.sum(0) + 0.01).sum(), count(labels.T)
    entropy = -(shares * shares.log()).sum()
    return torch.stack([count(labels).log() / 2 - 2, ways.log() - 1.5, entropy - 1, GAIN * (entropy - ways.log()) + 1])
