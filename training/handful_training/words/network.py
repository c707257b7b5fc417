"""The network that decides how far to trust each class's words.

It labels the pile softly, predicts each image's label from the other images, and weighs that against the image's
matches with the words and against the answer from the examples alone. The weights come from how well the three agree.

Shapes: N classes, R rows of the context (examples, pile and padding), Q images that are answered, G distance groups.
Any leading axes count tasks.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from handful_training.parts.layers import columns, identity_like, mlp
from handful_training.words.reader import GROUPS, Names

STEPS, WIDTH, CLASS_WIDTH = 4, 24, 48
FIXED_EVIDENCE, STEP_EVIDENCE, CLASS_FACTS = 14, 4 + len(GROUPS), 18
MOST_COUNTED = 256
"""No training pile is larger, so a larger one is not told from it."""
FAR = 1e3
"""A logit or a distance that rules its entry out."""
LEAST_PROBABILITY = 1e-4


class Images(NamedTuple):
    distances: Tensor  # [G, Q, R]
    matches: Tensor  # [N, Q]
    head: Tensor  # [N, Q]: the probabilities from the examples alone, or 0 where there are none
    head_unknown: Tensor  # [Q]


class Context(NamedTuple):
    """What the rows say before any step."""

    present: Tensor  # [R]: 0 for padding
    labels: Tensor  # [N, R]: one-hot for the examples
    worded: Tensor  # [N, 1]
    heard: Tensor  # [N, 1]: whether the head knows the class
    spread: Tensor  # [G, 1, 1]
    precision: Tensor  # [2, R, R]
    match_mean: Tensor  # [N, 1]
    match_deviation: Tensor  # [N, 1]
    centred_matches: Tensor  # [N, R]


class Weighing(NamedTuple):
    """What a step makes of the soft labels."""

    soft: Tensor  # [N, R]
    tightness: Tensor  # [G, N, 1]
    weights: Tensor  # [N, evidence]
    bias: Tensor  # [N, WIDTH]
    offset: Tensor  # [N, 1]
    trust: Tensor  # [1, 1]


class Answer(NamedTuple):
    logits: Tensor  # [N, Q]
    unknown: Tensor  # [Q], a logit


class _Neighbours(NamedTuple):
    """For each image, the rows other than itself."""

    others: Tensor  # [Q, R]
    distances: Tensor  # [G, Q, R], in units of the spread, and 0 for what is no other row
    smoothers: Tensor  # [3, Q, R]: two kernel regressions and a vote
    nearest: Tensor  # [Q]


class WordsNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        evidence = FIXED_EVIDENCE + STEP_EVIDENCE
        self.mixtures = nn.Parameter(torch.tensor([[1.0, 1, 0, -1], [-1, -1, 1, 1], [0, 0, 0, 0]]))
        self.sharpness = nn.Parameter(torch.tensor([0.0, 0.0, 2.3]))
        self.noise = nn.Parameter(torch.tensor([[-0.5, 0.3, -1], [-0.5, 0.3, -1]]))
        self.fixed = nn.Linear(FIXED_EVIDENCE, WIDTH)
        self.changing = nn.Linear(STEP_EVIDENCE, WIDTH, bias=False)
        self.summary = mlp(3 * WIDTH + 2 * evidence + CLASS_FACTS + len(GROUPS) + CLASS_WIDTH, CLASS_WIDTH, CLASS_WIDTH)
        self.among_classes = mlp(3 * CLASS_WIDTH, CLASS_WIDTH, CLASS_WIDTH)
        self.step_embeddings = nn.Parameter(torch.zeros(STEPS, CLASS_WIDTH))
        self.weigh = mlp(CLASS_WIDTH, CLASS_WIDTH, evidence + WIDTH + 1, zero_output=True)
        self.trust = mlp(2 * CLASS_WIDTH, CLASS_WIDTH, 1, zero_output=True)
        usual = torch.zeros(STEPS, evidence)
        usual[:, :2], usual[:, FIXED_EVIDENCE:] = 0.8, 0.3
        self.usual_weights = nn.Parameter(usual)
        self.score = nn.Linear(WIDTH, 1)
        self.strangeness = mlp(2 * WIDTH, WIDTH, 1)
        nn.init.zeros_(self.score.weight)

    @property
    def kernel_parameters(self) -> list[nn.Parameter]:
        return [self.mixtures, self.sharpness, self.noise]

    def fit(
        self, rows: Images, present: Tensor, labels: Tensor, names: Names
    ) -> tuple[list[Answer], Context, Weighing]:
        """Each step's answers for the rows, and what `recall` needs. No row's own soft label is evidence on it."""
        context = self._context(rows, present, labels, names)
        is_example = labels.sum(-2, keepdim=True)
        pile = present[..., None, :] - is_example
        own = identity_like(rows.distances)
        regressions = own - context.precision / (context.precision * own).sum(-1, keepdim=True)
        neighbours = self._neighbours(rows, context, present[..., None, :] * (1 - own), regressions)
        fixed = self._fixed_evidence(rows, context, neighbours)
        fixed_hidden, facts = self.fixed(fixed), _class_facts(context, names, pile, fixed, neighbours)

        logits = _from_head(rows, context) + (1 - context.heard.amin(-2, keepdim=True)) * 4 * fixed[..., :2].mean(-1)
        classes, answers = torch.zeros_like(facts[..., :1]).expand(*facts.shape[:-1], CLASS_WIDTH), []
        for step in range(STEPS):
            members = logits.softmax(-2) * pile
            soft = members + labels
            tightness = _tightness(soft, neighbours)
            changing = _step_evidence(soft, tightness, context, neighbours)
            evidence, hidden = torch.cat([fixed, changing], -1), fixed_hidden + self.changing(changing)

            groups = torch.stack([members, labels, pile.expand_as(members)], -2)
            groups = groups / (groups.sum(-1, keepdim=True) + 0.5)
            mass = members.sum(-1, keepdim=True)
            share = (mass + 0.1) / (mass + 0.1).sum(-2, keepdim=True)
            sizes = [_counted(mass), share, (share / share.mean(-2, keepdim=True)).log() / 3]
            means = [(groups @ F.silu(hidden)).flatten(-2), (groups[..., :2, :] @ evidence).flatten(-2)]
            summary = torch.cat([*means, facts, *sizes, 4 * tightness[..., 0].mT, classes], -1)
            classes = F.layer_norm(self.summary(summary) + self.step_embeddings[step], [CLASS_WIDTH])
            task = torch.cat([classes.mean(-2, keepdim=True), share.mT @ classes], -1)
            classes = classes + self.among_classes(torch.cat([classes, task.expand(*classes.shape[:-1], -1)], -1))

            weights, bias, offset = self.weigh(classes).split([evidence.shape[-1], WIDTH, 1], -1)
            trust = 2 * self.trust(task).sigmoid()
            weighing = Weighing(soft, tightness, weights + self.usual_weights[step], bias, offset, trust)
            answers.append(self._answer(rows, context, weighing, evidence, hidden))
            logits = answers[-1].logits
        return answers, context, weighing

    def recall(self, images: Images, context: Context, weighing: Weighing) -> Answer:
        """New images, each by itself, as the last step would have answered a row."""
        others = context.present[..., None, :].expand_as(images.distances[..., 0, :, :])
        kernels = self._log_kernels(images.distances / context.spread)[..., :2, :, :].exp()
        neighbours = self._neighbours(images, context, others, kernels * others[..., None, :, :] @ context.precision)
        fixed = self._fixed_evidence(images, context, neighbours)
        changing = _step_evidence(weighing.soft, weighing.tightness, context, neighbours)
        hidden = self.fixed(fixed) + self.changing(changing)
        return self._answer(images, context, weighing, torch.cat([fixed, changing], -1), hidden)

    def _context(self, rows: Images, present: Tensor, labels: Tensor, names: Names) -> Context:
        own, is_example = identity_like(rows.distances), labels.sum(-2)
        pairs = (present[..., :, None] * present[..., None, :])[..., None, :, :]
        apart = pairs * (1 - own)
        spread = ((rows.distances * apart).sum((-2, -1), keepdim=True) + 3) / (apart.sum((-2, -1), keepdim=True) + 1)
        size = present.sum(-1, keepdim=True)
        noise = (columns(torch.ones_like(size), (size + 1).log() - 4, is_example) @ self.noise.T).exp().mT + 0.01
        kernels = self._log_kernels(rows.distances / spread)[..., :2, :, :].exp() * pairs
        precision = torch.linalg.inv(kernels + own * noise[..., None, :])

        weights = present[..., None, :]
        mean = (rows.matches * weights).sum(-1, keepdim=True) / size[..., None].clamp(min=1)
        centred = (rows.matches - mean) * weights
        deviation = ((centred.square().sum(-1, keepdim=True) + 4) / (size[..., None] + 1)).sqrt()
        shown = labels.amax(-1, keepdim=True)
        heard = shown * (shown.sum(-2, keepdim=True) > 1.5)
        return Context(present, labels, names.given[..., None], heard, spread, precision, mean, deviation, centred)

    def _log_kernels(self, distances: Tensor) -> Tensor:
        """[3, Q, R], each from its own mixture of the groups."""
        mixed = (self.mixtures.softmax(-1) * self.sharpness.exp()[:, None]) @ distances.flatten(-2)
        return -mixed.reshape(*mixed.shape[:-1], *distances.shape[-2:])

    def _neighbours(self, images: Images, context: Context, others: Tensor, regressions: Tensor) -> _Neighbours:
        distances = images.distances / context.spread
        vote = (self._log_kernels(distances)[..., 2, :, :] - FAR * (1 - others)).softmax(-1) * others
        nearest = (distances.mean(-3) + FAR * (1 - others)).amin(-1).clamp(max=2)
        smoothers = torch.cat([regressions, vote[..., None, :, :]], -3)
        return _Neighbours(others, distances * others[..., None, :, :], smoothers, nearest)

    def _fixed_evidence(self, images: Images, context: Context, neighbours: _Neighbours) -> Tensor:
        """[N, Q, FIXED_EVIDENCE]. The centred matches lack each name's bias, which is right only for an even pile."""
        worded, matches = context.worded, images.matches
        centred = matches - context.match_mean
        plain, fair = ((each - FAR * (1 - worded)).log_softmax(-2) for each in (matches, centred))
        smoothed = _among(context.centred_matches[..., None, :, :] @ neighbours.smoothers.mT, worded[..., None, :, :])
        of_words = columns(
            plain.clamp(min=-16) / 4,
            _among(centred, worded) / 3,
            plain.exp(),
            fair.exp(),
            matches / 6,
            centred / context.match_deviation / 2,
            smoothed[..., 0, :, :] / 2,
            smoothed[..., 2, :, :] / 3,
        )
        of_examples = columns(
            _from_head(images, context) / 4,
            images.head * context.heard,
            images.head_unknown[..., None, :] * context.heard,
            context.labels @ neighbours.smoothers[..., 2, :, :].mT,
            _closeness(context.labels, neighbours).mean(-3) * 4,
            neighbours.nearest[..., None, :],
        )
        return torch.cat([of_words * worded[..., None], of_examples], -1)

    def _answer(self, images: Images, context: Context, weighing: Weighing, evidence: Tensor, hidden: Tensor) -> Answer:
        hidden = F.silu(hidden + weighing.bias[..., None, :])
        change = (evidence @ weighing.weights[..., None] + self.score(hidden))[..., 0] + weighing.offset
        # Without trust, the answer is that of the examples, or else even odds.
        logits = _from_head(images, context) + weighing.trust * change
        chosen = (logits.softmax(-2).detach()[..., None] * hidden).sum(-3)
        return Answer(logits, self.strangeness(torch.cat([chosen, hidden.mean(-3)], -1))[..., 0] - 3)


def _from_head(images: Images, context: Context) -> Tensor:
    return (images.head + LEAST_PROBABILITY).log() * context.heard


def _among(values: Tensor, worded: Tensor) -> Tensor:
    """Less their mean over the classes that have words."""
    return values - (values * worded).sum(-2, keepdim=True) / worded.sum(-2, keepdim=True).clamp(min=1)


def _counted(count: Tensor) -> Tensor:
    return (count.clamp(max=MOST_COUNTED) + 1).log() / 3


def _closeness(soft: Tensor, neighbours: _Neighbours) -> Tensor:
    """[G, N, Q]: how much nearer an image is to a class's rows than to all rows, on average."""
    usual = neighbours.distances.sum(-1) / (neighbours.others.sum(-1)[..., None, :] + LEAST_PROBABILITY)
    mass = (soft @ neighbours.others.mT)[..., None, :, :]
    return (usual[..., None, :] * mass - soft[..., None, :, :] @ neighbours.distances.mT) / (mass + 0.5)


def _tightness(soft: Tensor, neighbours: _Neighbours) -> Tensor:
    """[G, N, 1]: how much nearer a class's rows are to each other than rows in general."""
    pairs = (soft @ neighbours.others * soft).sum(-1, keepdim=True)[..., None, :, :]
    soft = soft[..., None, :, :]
    return (pairs - (soft @ neighbours.distances * soft).sum(-1, keepdim=True)) / (pairs + 1)


def _step_evidence(soft: Tensor, tightness: Tensor, context: Context, neighbours: _Neighbours) -> Tensor:
    """[N, Q, STEP_EVIDENCE]: the other rows' soft labels, by regression, vote, class mean and class size."""
    present = context.present[..., None, :]
    centred = soft - present * soft.sum(-1, keepdim=True) / present.sum(-1, keepdim=True).clamp(min=1)
    smoothed = centred[..., None, :, :] @ neighbours.smoothers.mT
    sizes = (soft @ neighbours.others.mT + 0.5).log()[..., None, :, :]
    closeness = _closeness(soft, neighbours) - tightness / 2
    return torch.cat([3 * smoothed, 4 * closeness, sizes - sizes.mean(-2, keepdim=True)], -3).movedim(-3, -1)


def _class_facts(context: Context, names: Names, pile: Tensor, fixed: Tensor, neighbours: _Neighbours) -> Tensor:
    """[N, 15]. The last four tell if any part of the pile matches the name. Each step adds the class's size."""
    worded, shots = context.worded, context.labels.sum(-1, keepdim=True)
    present, vote = context.present[..., None, :], neighbours.smoothers[..., 2, :, :].mT
    plain = fixed[..., 2] * present
    best_match = (context.match_mean + (context.centred_matches @ vote * present).amax(-1, keepdim=True)) * worded
    facts = columns(
        worded,
        context.heard,
        _counted(shots),
        _counted(pile.sum(-1, keepdim=True)),
        _counted(torch.ones_like(worded).sum(-2, keepdim=True).clamp(max=30)),
        context.spread[..., :2, 0, :].log().mean(-2, keepdim=True),
        worded * context.match_mean / 6,
        worded * _among(context.match_mean, worded) / 3,
        worded * (context.match_deviation / 2).log(),
        worded * 5 * (names.nearest[..., None] - 0.8),
        worded * 5 * (names.blankness[..., None] - 0.8),
        best_match / 6,
        worded * (best_match - (best_match - FAR * (1 - worded)).amax(-2, keepdim=True)).clamp(max=0) / 3,
        2 * (plain @ vote * present).amax(-1, keepdim=True),
        _counted(plain.sum(-1, keepdim=True)),
    )
    return facts[..., 0, :]
