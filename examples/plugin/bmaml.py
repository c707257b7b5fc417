"""B-MAML (Yoon et al. 2018) as a plug-in of three parts.

The backbone holds several particles, each a set of weights. The inner loop moves them by Stein variational gradient
descent, towards the posterior given the support. The objective pulls them towards where the targets would move them.
"""

import math
from itertools import combinations

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from handful_training.plugin import (
    Backbone,
    Conv4,
    Conv4Config,
    Film,
    InnerLoop,
    InnerSection,
    Layout,
    LearnerParts,
    Objective,
    ObjectiveSection,
    SettingsError,
    Shapes,
    Stage,
    StepLoss,
    TaskTensors,
    Tensors,
    target_accuracy,
    target_truth,
)


class ParticlesConfig(Conv4Config):
    particles: int = Field(default=5, ge=2)
    prior_precision: NonNegativeFloat = 0.01
    """Of a normal prior about zero on each weight."""

    def build(self, layout: Layout, steps: int) -> "Particles":
        return Particles(self, layout, steps)


class Particles(Conv4):
    """Each weight that adapts has a first axis for the particles. They share batch norm and any `trunk_blocks`."""

    def __init__(self, config: ParticlesConfig, layout: Layout, steps: int) -> None:
        super().__init__(config, layout, steps)
        self.particles, self.prior_precision = config.particles, config.prior_precision
        draws = [Conv4(config, layout, steps).initial for _ in range(config.particles)]
        self.initial = nn.ParameterDict([(name, torch.stack([each[name] for each in draws])) for name in draws[0]])

    def log_probabilities(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        """[particles, n, N]"""
        logits = [Conv4.forward(self, each, context, batch, step) for each in self._unstacked(weights)]
        return torch.stack(logits).log_softmax(2)

    def forward(self, weights: Tensors, context: Film, batch: Tensor, step: int) -> Tensor:
        """The logarithm of the particles' mean probabilities."""
        return self.log_probabilities(weights, context, batch, step).logsumexp(0) - math.log(self.particles)

    def support_loss(self, weights: Tensors, context: Film, batch: Tensor, labels: Tensor, step: int) -> Tensor:
        """The negative log posterior, summed over the particles, so that each gets the gradient of its own."""
        likelihood = (labels * self.log_probabilities(weights, context, batch, step)).sum()
        return self.prior_precision / 2 * sum(weight.square().sum() for weight in weights.values()) - likelihood

    def describe(self, weights: Tensors, context: Film, batch: Tensor) -> Tensor:
        return torch.stack([Conv4.describe(self, each, context, batch) for each in self._unstacked(weights)]).mean(0)

    def _unstacked(self, weights: Tensors) -> list[Tensors]:
        return [{name: weight[number] for name, weight in weights.items()} for number in range(self.particles)]


class SteinConfig(InnerSection):
    steps: PositiveInt = 5
    rate: PositiveFloat = 0.05

    def build(self, adapted: Shapes) -> "Stein":
        if len({shape[:1] for shape in adapted.values()}) != 1:
            raise SettingsError("Stein's steps move particles: take the backbone ParticlesConfig")
        return Stein(self.steps, self.rate)


class Stein(InnerLoop):
    def __init__(self, steps: int, rate: float) -> None:
        super().__init__()
        self.steps, self.rate = steps, rate

    def forward(self, weights: Tensors, loss: StepLoss, second_order: bool, noise: Tensor | None) -> list[Tensors]:
        path = [weights]
        for step in range(self.steps):
            path.append(stein_step(path[-1], torch.func.grad(loss)(path[-1], step), self.rate))
        return path


def stein_step(weights: Tensors, gradients: Tensors, rate: float) -> Tensors:
    """Liu and Wang 2016: each particle follows its neighbours' gradients, and is pushed away from them."""
    points, slopes = (torch.cat([each[name].flatten(1) for name in weights], 1) for each in (weights, gradients))
    particles = points.shape[0]
    squares = (points[:, None] - points).square().sum(2)
    ranked = torch.stack([squares[pair] for pair in combinations(range(particles), 2)]).sort().values
    median = (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2
    bandwidth = median / math.log(particles)
    kernel = (-squares / bandwidth).exp()
    repulsion = 2 / bandwidth * (kernel.sum(1, keepdim=True) * points - kernel @ points)
    moved = points + rate / particles * (repulsion - kernel @ slopes)
    parts = moved.split([weight[0].numel() for weight in weights.values()], 1)
    return {name: part.reshape(weight.shape) for (name, weight), part in zip(weights.items(), parts, strict=True)}


class ChaserConfig(ObjectiveSection):
    leader_steps: PositiveInt = 1
    leader_rate: PositiveFloat = 0.01

    def build(self, layout: Layout, backbone: Backbone) -> "Chaser":
        if not isinstance(backbone, Particles):
            raise SettingsError("the chaser loss compares particles: take the backbone ParticlesConfig")
        return Chaser(self)


class Chaser(Objective):
    """The squared distance from the adapted particles to leaders, which go on to adapt to support and targets."""

    def __init__(self, config: ChaserConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, learner: LearnerParts, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        backbone = learner.backbone
        adapted, targets = learner.adapt_for_training(task, second_order=True)
        leaders = chasers = adapted.path[-1]
        with torch.no_grad():
            batch = backbone.encode(torch.cat([task.support, task.target]))
            labels = torch.cat([task.support_labels, target_truth(task).to(task.support_labels.dtype)])
            for _ in range(self.config.leader_steps):
                gradients = torch.func.grad(backbone.support_loss)(leaders, adapted.context, batch, labels, 0)
                leaders = stein_step(leaders, gradients, self.config.leader_rate)
            accuracy = target_accuracy(targets.logits(chasers, 0), task)
        distances = [(chasers[name] - leaders[name].detach()).square().sum() for name in chasers]
        return torch.stack(distances).sum(), {"accuracy": accuracy}
