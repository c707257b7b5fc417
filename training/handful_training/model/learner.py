"""Every method is one `Learner`: modulate a backbone, step on the support, then step on a critic of the targets."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from handful.bundle.manifest import Accepts, Outputs
from handful_training.backbones import BackboneConfig
from handful_training.backbones.base import Backbone
from handful_training.backbones.norm import running_norms, tracking_statistics
from handful_training.critics import CriticConfig
from handful_training.critics.base import Critic, NoCriticConfig, Targets
from handful_training.inner import InnerConfig
from handful_training.inner.base import InnerLoop
from handful_training.modulators import ModulatorConfig
from handful_training.modulators.base import Modulator, NoModulatorConfig
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.task import Prediction, Stage, TaskTensors, target_accuracy, target_loss


class LearnerConfig(Section):
    backbone: BackboneConfig
    modulator: ModulatorConfig = NoModulatorConfig()
    inner: InnerConfig
    critic: CriticConfig = NoCriticConfig()

    def build(self, layout: Layout) -> "Learner":
        """A learner with new weights, drawn from torch's global generator."""
        critic_passes = self.critic.steps + 1 if self.critic.steps else 0
        backbone = self.backbone.build(layout, self.inner.steps + critic_passes)
        modulator = self.modulator.build(layout, backbone)
        inner = self.inner.build(backbone.adapted)
        return Learner(backbone, modulator, inner, self.critic.build(layout, backbone), layout)


class Adaptation(NamedTuple):
    path: list[Tensors]
    """The weights after each support step."""
    context: Tensors
    penalty: Tensor | float
    doubt: Tensor | None
    """Logits [S]."""


class Learner(nn.Module):
    """`adapt`, `predict` and `loss` are pure, so they can be traced and mapped over tasks."""

    def __init__(
        self, backbone: Backbone, modulator: Modulator, inner: InnerLoop, critic: Critic, layout: Layout
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.modulator = modulator
        self.inner = inner
        self.critic = critic
        self.layout = layout

    @property
    def accepts(self) -> Accepts:
        parts = (self.backbone, self.modulator, self.inner, self.critic)
        return Accepts(
            ways=self.layout.ways if any(part.fixed_ways for part in parts) else None,
            shots=self.layout.shots if any(part.fixed_shots for part in parts) else None,
            independent_targets=self.backbone.independent_targets,
            targets_per_pass=self.backbone.targets_per_pass,
        )

    @property
    def outputs(self) -> Outputs:
        return Outputs(critic=self.critic.steps > 0, unknown=self.critic.gives_unknown, doubt=self.backbone.gives_doubt)

    def stored_names(self) -> dict[str, str]:
        """The name in checkpoints and bundles of each key of `state_dict`.

        A module's `stored_as` maps its attributes to their stored names, so that renaming one need not break old files.
        """
        names = {}
        for key in self.state_dict():
            owner, parts = self, []
            for attribute in key.split("."):
                parts.append(getattr(owner, "stored_as", {}).get(attribute, attribute))
                owner = getattr(owner, attribute)
            names[key] = ".".join(parts)
        return names

    def adapt(self, support: Tensor, labels: Tensor) -> Tensors:
        """The state that `predict` needs, from `support` [S, ...] and one-hot `labels` [S, N].

        Where `outputs.doubt`, its entry `doubt` [S] is the probability that each label is wrong.
        """
        adapted = self._adapt(support, self.backbone.encode(support), labels)
        state = _prefixed("adapted.", adapted.path[-1]) | _prefixed("context.", adapted.context)
        return state if adapted.doubt is None else state | {"doubt": adapted.doubt.sigmoid()}

    def predict(self, state: Tensors, target: Tensor) -> Prediction:
        weights, context = split_state(state)
        return self.critic(weights, self.targets(context, self.backbone.encode(target)))

    def loss(self, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        """The outer loss of one task, and figures to log."""
        shown = task.support.shape[0]
        features = self.backbone.encode(torch.cat([task.support, task.target]))
        adapted = self._adapt(task.support, features[:shown], task.support_labels, self.inner.second_order(stage))
        targets = self.targets(adapted.context, features[shown:])
        prediction = self.critic(adapted.path[-1], targets)

        *earlier, last = self.inner.step_importance(stage)
        loss = last * self.critic.outer_loss(prediction, task, stage)
        for step, importance in enumerate(earlier):
            if importance:
                logits = self.backbone(adapted.path[step], adapted.context, targets.batch, step)
                loss = loss + importance * target_loss(logits, task)
        loss = self.modulator.loss_scale(task) * loss + adapted.penalty
        if adapted.doubt is not None:
            loss = loss + self.backbone.doubt_loss(adapted.doubt, task)

        metrics = {"accuracy": target_accuracy(prediction.after, task)}
        if self.critic.steps:
            metrics["accuracy_before_critic"] = target_accuracy(prediction.before, task)
        return loss, metrics

    @torch.no_grad()
    def after_update(self, tasks: Sequence[TaskTensors]) -> None:
        """Move what gradients do not: running statistics and knowledge graphs. `tasks` is the whole meta-batch."""
        if norms := running_norms(self):
            with tracking_statistics(norms):
                self.loss(tasks[0], Stage(epoch=0, epochs=1))
        self.modulator.after_update(tasks)

    def targets(self, context: Tensors, features: Tensor) -> Targets:
        """Encoded targets, as the critic sees them."""
        batch = self.backbone.prepare(context, features)
        # A critic's passes have batch-norm sets of their own. Without one, targets share the last support step's.
        first = self.inner.steps if self.critic.steps else self.inner.steps - 1
        return Targets(lambda weights, step: self.backbone(weights, context, batch, first + step), batch, context)

    def _adapt(self, support: Tensor, features: Tensor, labels: Tensor, second_order: bool = True) -> Adaptation:
        modulation = self.modulator(support, labels)
        start, context = self.backbone.start(features, labels, modulation.tensors)
        batch = self.backbone.prepare(context, features)
        path = self.inner(
            start, lambda weights, step: self.backbone.support_loss(weights, context, batch, labels, step), second_order
        )
        summary = self.critic.summarise(lambda: self.backbone.describe(path[-1], context, batch), labels)
        doubt = self.backbone.doubt(path[-1], context, batch, labels) if self.backbone.gives_doubt else None
        return Adaptation(path, context | summary, modulation.penalty, doubt)


def split_state(state: Tensors) -> tuple[Tensors, Tensors]:
    """The adapted weights and the context."""
    weights, context = (
        {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
        for prefix in ("adapted.", "context.")
    )
    return weights, context


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: value for name, value in tensors.items()}
