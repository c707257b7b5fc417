"""Every method is one `Learner`: modulate a backbone, step on the support, then step on a critic of the targets."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveFloat, TypeAdapter
from torch import Tensor, nn

from handful.bundle.manifest import Accepts, Outputs
from handful_training.backbones import BackboneConfig
from handful_training.backbones.base import Backbone
from handful_training.backbones.norm import running_norms, tracking_statistics
from handful_training.critics import CriticConfig
from handful_training.critics.base import Critic, NoCriticConfig, UnlabelledTargets
from handful_training.inner import InnerConfig
from handful_training.inner.base import InnerLoop
from handful_training.modulators import ModulatorConfig
from handful_training.modulators.base import Modulator, NoModulatorConfig, Support
from handful_training.objectives import ObjectiveConfig
from handful_training.objectives.base import Objective
from handful_training.parts.component import Layout, Section, Tensors
from handful_training.parts.kinds import refuse_unloaded
from handful_training.parts.modulation import Modulation
from handful_training.parts.state import Adaptation, from_state, to_state
from handful_training.parts.task import PileRevision, Prediction, Stage, TaskTensors

_OBJECTIVES: TypeAdapter[ObjectiveConfig] = TypeAdapter(ObjectiveConfig)


class LearnerConfig(Section):
    backbone: BackboneConfig
    modulator: ModulatorConfig = NoModulatorConfig()
    inner: InnerConfig
    critic: CriticConfig = NoCriticConfig()
    objective: ObjectiveConfig | None = None
    temperature: PositiveFloat | None = None
    """Divides the logits outside training, since new domains are harder than the ones that were learned."""

    def build(self, layout: Layout) -> "Learner":
        """A learner with new weights, drawn from torch's global generator."""
        refuse_unloaded(self)
        critic_passes = self.critic.steps + 1 if self.critic.steps else 0
        backbone = self.backbone.build(layout, max(1, self.inner.steps + critic_passes))
        objective = self.objective or _OBJECTIVES.validate_python(self.critic.default_objective())
        return Learner(
            backbone,
            self.modulator.build(backbone.standard_layout(layout), backbone),
            self.inner.build(backbone.adapted),
            self.critic.build(layout, backbone),
            objective.build(layout, backbone),
            layout,
            self.temperature or self.critic.default_temperature(),
        )


class Learner(nn.Module):
    """`adapt`, `predict` and `loss` are pure, so they can be traced and mapped over tasks."""

    def __init__(
        self,
        backbone: Backbone,
        modulator: Modulator,
        inner: InnerLoop,
        critic: Critic,
        objective: Objective,
        layout: Layout,
        temperature: float,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.modulator = modulator
        self.inner = inner
        self.critic = critic
        self.objective = objective
        self.layout = layout
        self.temperature = temperature

    @property
    def accepts(self) -> Accepts:
        parts = (self.backbone, self.modulator, self.inner, self.critic)
        return Accepts(
            ways=self.layout.ways if any(part.fixed_ways for part in parts) else None,
            shots=self.layout.shots if any(part.fixed_shots for part in parts) else None,
            independent_targets=self.backbone.independent_targets,
            targets_per_pass=self.backbone.targets_per_pass,
            most_examples=self.backbone.most_examples,
        )

    @property
    def outputs(self) -> Outputs:
        maps = self.backbone.gives_maps
        return Outputs(
            critic=self.critic.steps > 0,
            unknown=self.critic.gives_unknown or maps,
            doubt=self.backbone.gives_doubt,
            one_class=maps,
            maps=maps,
            second_look=maps,
            recall=self.critic.keeps_pile,
        )

    @property
    def noise_sizes(self) -> list[int]:
        """How much of a training task's `noise` the modulator, the inner loop and the backbone read."""
        return [self.modulator.noise_size, self.inner.noise_size, self.backbone.noise_size]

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

    def modulate(self, support: Tensor, labels: Tensor) -> Modulation:
        return self.modulator(Support(self.backbone.standardise(support), labels))

    def adapt(self, support: Tensor, labels: Tensor, modulation: Modulation | None = None) -> Tensors:
        """The state that `predict` needs, from `support` [S, ...] and one-hot `labels` [S, N].

        Where `outputs.doubt`, its entry `doubt` [S] is the probability that each label is wrong. Another task's
        `modulation` shows how much this task's own is worth.
        """
        inputs = self.backbone.standardise(support)
        modulation = modulation or self.modulator(Support(inputs, labels))
        features = self.backbone.encode(inputs)
        adapted = self._adapt(features, labels, *self.backbone.start(features, labels, modulation))
        return to_state(adapted, self.backbone.doubt(adapted.context))

    def predict(self, state: Tensors, target: Tensor, kept: Tensors | None = None) -> Prediction:
        """With what the critic `kept` of an earlier pile, it does not read these targets, and answers each alone."""
        weights, targets = self.critic_inputs(state, target)
        prediction: Prediction = self.critic.recall(kept, targets) if kept else self.critic(weights, targets)
        if self.backbone.gives_maps:
            anomalies = self.backbone.anomalies(targets.batch)
            prediction = prediction._replace(unknown_before=anomalies.unknown, **anomalies._asdict())
        temperature = 1 if self.training else self.temperature
        return prediction._replace(
            before=prediction.before / temperature,
            after=prediction.after / temperature,
            influence=self.backbone.influence(targets.batch),
        )

    def reconsider(self, state: Tensors, summaries: Tensor) -> PileRevision:
        """Where `outputs.second_look`: from a whole pile's `Prediction.summaries`."""
        revision = self.backbone.reconsider(from_state(state, self.backbone.context_type).context, summaries)
        return revision._replace(after=revision.after / self.temperature)

    def critic_inputs(self, state: Tensors, target: Tensor) -> tuple[Tensors, UnlabelledTargets]:
        """What the critic starts from: the adapted weights, and the targets."""
        adapted = from_state(state, self.backbone.context_type)
        return adapted.path[-1], self._targets(adapted, self.backbone.encode(self.backbone.standardise(target)))

    def loss(self, task: TaskTensors, stage: Stage) -> tuple[Tensor, Tensors]:
        return self.objective(self, task, stage)

    def adapt_for_training(self, task: TaskTensors, second_order: bool) -> tuple[Adaptation, UnlabelledTargets]:
        """Adapt to a training task, whose images pass the layers that do not adapt as one batch."""
        backbone, shown, labels = self.backbone, task.support.shape[0], task.support_labels
        inputs = backbone.standardise(torch.cat([task.support, task.target]))
        for_modulator, for_inner, for_backbone = task.noise.split(self.noise_sizes) if self.training else [None] * 3
        features = backbone.encode(inputs) if for_backbone is None else backbone.encode_with_noise(inputs, for_backbone)
        modulation = self.modulator(Support(inputs[:shown], labels, for_modulator))
        if for_backbone is None:
            start, context = backbone.start(features[:shown], labels, modulation)
        else:
            start, context = backbone.start_with_noise(features[:shown], labels, modulation, for_backbone)
        adapted = self._adapt(features[:shown], labels, start, context, second_order, for_inner)
        auxiliary_loss = modulation.auxiliary_loss + backbone.auxiliary_loss(adapted.path, context)
        return adapted._replace(auxiliary_loss=auxiliary_loss), self._targets(adapted, features[shown:])

    @torch.no_grad()
    def after_update(self, tasks: Sequence[TaskTensors]) -> None:
        """Move what gradients do not: running statistics and knowledge graphs. `tasks` is the whole meta-batch."""
        if norms := running_norms(self):
            with tracking_statistics(norms):
                self.loss(tasks[0], Stage(epoch=0, epochs=1))
        self.modulator.after_update(
            Support(self.backbone.standardise(task.support), task.support_labels) for task in tasks
        )

    def _adapt(
        self,
        features: Tensor,
        labels: Tensor,
        start: Tensors,
        context: Any,
        second_order: bool = True,
        noise: Tensor | None = None,
    ) -> Adaptation:
        if not self.backbone.takes_steps:
            return Adaptation([start], context, None)
        batch = self.backbone.prepare(context, features)

        def support_loss(weights: Tensors, step: int) -> Tensor:
            return self.backbone.support_loss(weights, context, batch, labels, step)

        path = self.inner(start, support_loss, second_order, noise)
        task_embedding = self.critic.embed_task(lambda: self.backbone.describe(path[-1], context, batch), labels)
        return Adaptation(path, context, task_embedding)

    def _targets(self, adapted: Adaptation, features: Tensor) -> UnlabelledTargets:
        batch = self.backbone.prepare(adapted.context, features)
        # A critic's passes have batch-norm sets of their own. Without one, targets share the last support step's.
        first = self.inner.steps if self.critic.steps else max(0, self.inner.steps - 1)

        def logits(weights: Tensors, step: int) -> Tensor:
            return self.backbone(weights, adapted.context, batch, first + step)

        return UnlabelledTargets(logits, batch, adapted.context, adapted.task_embedding)
