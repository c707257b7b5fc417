"""The outer loop's arithmetic: one update, and one validation.

Every task and random number follows from the seed and the update's number. So a checkpoint needs no generator's
state, and any number of processes trains on the same tasks.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, clip_grad_value_, get_total_norm

from handful.core.errors import ModelError, SettingsError
from handful_training.data.pool import Pool
from handful_training.data.task_source import TaskSource
from handful_training.evaluation.conditioning import measure_conditioning, node_distance
from handful_training.evaluation.report import Z_95
from handful_training.fitting.collapse import GRADIENT
from handful_training.fitting.distributed import World
from handful_training.fitting.optimizer import OuterOptimizer
from handful_training.fitting.replay import CudaGraphReplay
from handful_training.model.learner import Learner
from handful_training.model.weights import stored_weights
from handful_training.parts.component import Tensors
from handful_training.parts.task import Stage, TaskTensors, stack, target_accuracy, target_loss, unstack
from handful_training.recipes.config import Config

VALIDATION_BATCH = 16
DIAGNOSED_TASKS = 120


class DivergedError(ModelError):
    """The loss, its gradient or the weights are no longer finite."""


class Trainer:
    def __init__(
        self, config: Config, learner: Learner, train: Sequence[Pool], validation: Sequence[Pool], world: World
    ) -> None:
        self.train_config = config.train
        self.learner = learner.to(world.device)
        self.world = world
        repeated = [pool for pool in train for _ in range(config.data.repeats_of(pool.name))]
        most_classes = learner.objective.most_classes
        self.training = TaskSource(
            config.tasks,
            repeated,
            config.data.blend_share,
            learner.backbone.views,
            sum(learner.noise_sizes),
            with_class_ids=most_classes is not None,
            outputs=config.trunk.outputs if config.trunk else (),
        )
        if most_classes is not None and (classes := self.training.classes) > most_classes:
            raise SettingsError(f"the data has {classes} classes to learn: set objective.most_classes = {classes}")
        self.validation = TaskSource(config.tasks, validation) if validation else None
        self.diagnosed = self.validation or TaskSource(config.tasks, train)

        self.parameters = {name: weight for name, weight in stored_weights(learner).items() if weight.requires_grad}
        self.gradients: dict[str, list[Tensor]] = {}
        """The gradients of each part of the learner."""
        for name, parameter in self.parameters.items():
            # A gradient of zero, never none, so that processes agree whichever parameters their tasks reached.
            parameter.grad = torch.zeros_like(parameter)
            self.gradients.setdefault(name.partition(".")[0], []).append(parameter.grad)
        self.optimizer = OuterOptimizer(self.parameters, self.train_config)

        on_gpu = world.device.type == "cuda"
        self.in_one_pass = (
            on_gpu and config.tasks.one_shape if self.train_config.vmap is None else self.train_config.vmap
        )
        measure = torch.func.vmap(self._measure, (0, None)) if self.in_one_pass else self._measure
        self.measure = torch.compile(measure) if self.train_config.compile else measure
        replay = CudaGraphReplay if self.train_config.cuda_graph and self.in_one_pass and on_gpu else lambda work: work
        self._backward_at = lru_cache(maxsize=1)(lambda stage: replay(partial(self._backward, stage)))
        self._after_update = replay(self._move_statistics)

    def update(self, number: int) -> dict[str, float]:
        """Take the update with this number, and return the mean metrics of its tasks."""
        train_config = self.train_config
        tasks = [self.training.for_training(train_config.seed, number, i) for i in range(train_config.tasks_per_update)]
        batches = self._batches(tasks)
        self.learner.train()
        backward = self._backward_at(Stage(number // train_config.updates_per_epoch, train_config.epochs))
        totals = backward(batches if self.world.size == 1 else self._batches(self.world.share(tasks)))
        self.world.add_up([*(each for part in self.gradients.values() for each in part), *totals.values()])

        norms = {f"{GRADIENT}/{part}": get_total_norm(gradients) for part, gradients in self.gradients.items()}
        metrics = _floats({name: total / len(tasks) for name, total in totals.items()} | norms)
        metrics[GRADIENT] = math.hypot(*(metrics[name] for name in norms))
        if not math.isfinite(metrics["loss"] + metrics[GRADIENT]):
            raise DivergedError(f"the loss or its gradient turned NaN or infinite at update {number + 1}")

        if train_config.clip_value:
            clip_grad_value_(self.parameters.values(), train_config.clip_value)
        if train_config.clip_norm:
            clip_grad_norm_(self.parameters.values(), train_config.clip_norm)
        self.optimizer.step(train_config.rate_at(number))
        self._after_update(batches)
        return metrics | {"learning_rate": train_config.rate_at(number)}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Mean metrics on tasks of unseen classes, if there are any."""
        if self.validation is None:
            return {}
        self.learner.eval()
        count = self.train_config.validation_tasks
        score: Callable[[TaskTensors], Tensors] = torch.func.vmap(self._score) if self.in_one_pass else self._score
        totals: Tensors = {}
        numbers = self.world.share(range(count))
        for start in range(0, len(numbers), VALIDATION_BATCH):
            tasks = [self.validation.for_validation(i) for i in numbers[start : start + VALIDATION_BATCH]]
            for batch in self._batches(tasks):
                _accumulate(totals, score(batch))
        self.world.add_up(list(totals.values()))
        means = _floats({name: total / count for name, total in totals.items()})
        variance = max(0, means.pop("accuracy_squared") - means["accuracy"] ** 2)
        return means | {"accuracy_interval": Z_95 * math.sqrt(variance / count)}

    def diagnose(self) -> dict[str, float]:
        """Measures of whether the modulator tells tasks apart."""
        self.learner.eval()
        numbers = range(max(2, min(DIAGNOSED_TASKS, self.train_config.validation_tasks)))
        tasks = (self.diagnosed.for_validation(i).to(self.world.device) for i in numbers)
        conditioning = measure_conditioning(self.learner, tasks, [i % len(self.diagnosed.pools) for i in numbers])
        measures = conditioning.measures() if conditioning else {}
        nodes = self.learner.modulator.graph_nodes()
        return measures if nodes is None or len(nodes) < 2 else measures | {"node_distance": node_distance(nodes)}

    def _batches(self, tasks: Sequence[TaskTensors]) -> list[TaskTensors]:
        """On the device: one stack of all the tasks, or each by itself."""
        return [batch.to(self.world.device) for batch in ([stack(tasks)] if self.in_one_pass else tasks)]

    def _backward(self, stage: Stage, batches: Sequence[TaskTensors]) -> Tensors:
        """Set the parameters' gradients from these tasks, and return the sums of their metrics."""
        self.learner.zero_grad(set_to_none=False)
        totals: Tensors = {}
        for batch in batches:
            with torch.autocast(self.world.device.type, torch.bfloat16, enabled=self.train_config.bfloat16):
                measured = self.measure(batch, stage)
            (measured["loss"].sum() / self.train_config.tasks_per_update).backward()
            _accumulate(totals, measured)
        return totals

    def _move_statistics(self, batches: Sequence[TaskTensors]) -> None:
        self.learner.after_update(unstack(batches[0]) if self.in_one_pass else batches)

    def _measure(self, task: TaskTensors, stage: Stage) -> Tensors:
        loss, metrics = self.learner.loss(task, stage)
        return {"loss": loss, **metrics}

    def _score(self, task: TaskTensors) -> Tensors:
        prediction = self.learner.predict(self.learner.adapt(task.support, task.support_labels), task.target)
        accuracy = target_accuracy(prediction.after, task)
        scores = {"loss": target_loss(prediction.after, task), "accuracy": accuracy, "accuracy_squared": accuracy**2}
        if self.learner.outputs.critic:
            scores["accuracy_before_critic"] = target_accuracy(prediction.before, task)
        return scores


def _accumulate(totals: Tensors, measured: Tensors) -> None:
    for name, values in measured.items():
        totals[name] = values.detach().float().sum() + totals.get(name, 0)


def _floats(tensors: Tensors) -> dict[str, float]:
    """Copy the scalars to the host with a single synchronisation."""
    return dict(zip(tensors, torch.stack(list(tensors.values())).tolist(), strict=True))
