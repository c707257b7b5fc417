"""The outer loop's arithmetic: one update, and one validation.

Every task and random number follows from the seed and the update's number. So a checkpoint needs no generator's
state, and any number of processes trains on the same tasks.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from handful.errors import ModelError
from handful_training.data.blending import blend
from handful_training.data.episodes import NO_CLASS
from handful_training.data.pool import Pool
from handful_training.evaluation.report import Z_95
from handful_training.fitting.distributed import World
from handful_training.fitting.optimizer import Optimizer
from handful_training.model.learner import Learner
from handful_training.parts.component import Tensors
from handful_training.parts.task import Stage, TaskTensors, target_accuracy, target_loss
from handful_training.recipes.config import Config
from handful_training.runs.checkpoint import stored_weights

TRAINING_STREAM, VALIDATION_STREAM = 0, 1
VALIDATION_BATCH = 16


class DivergedError(ModelError):
    """The loss, its gradient or the weights are no longer finite."""


class Trainer:
    def __init__(
        self, config: Config, learner: Learner, train: Sequence[Pool], validation: Sequence[Pool], world: World
    ) -> None:
        self.settings = config.train
        self.sampler = config.tasks
        self.blend_share = config.data.blend_share
        self.learner = learner.to(world.device)
        self.train_pools = [pool for pool in train for _ in range(config.data.repeats_of(pool.name))]
        self.validation_pools = validation
        self.world = world
        self.parameters = {name: weight for name, weight in stored_weights(learner).items() if weight.requires_grad}
        for parameter in self.parameters.values():
            # A gradient of zero, never none, so that processes agree whichever parameters their tasks reached.
            parameter.grad = torch.zeros_like(parameter)
        self.optimizer = Optimizer(self.parameters, self.settings)

        suits_vmap = world.device.type == "cuda" and self.sampler.one_shape
        self.in_one_pass = suits_vmap if self.settings.vmap is None else self.settings.vmap
        measure = torch.func.vmap(self._measure, (0, None)) if self.in_one_pass else self._measure
        self.measure = torch.compile(measure) if self.settings.compile else measure

    def update(self, number: int) -> dict[str, float]:
        """Take the update with this number, and return the mean metrics of its tasks."""
        settings, count = self.settings, self.settings.tasks_per_update
        seeds = [[settings.seed, TRAINING_STREAM, number, i] for i in range(count)]
        tasks = [self._task(self.train_pools, seed, training=True) for seed in seeds]
        stage = Stage(number // settings.updates_per_epoch, settings.epochs)
        self.learner.train()
        self.learner.zero_grad(set_to_none=False)

        totals: Tensors = {}
        for batch in self._batches(self.world.share(tasks)):
            with torch.autocast(self.world.device.type, torch.bfloat16, enabled=settings.bfloat16):
                measured = self.measure(batch, stage)
            (measured["loss"].sum() / count).backward()
            _accumulate(totals, measured)
        gradients = [parameter.grad for parameter in self.parameters.values() if parameter.grad is not None]
        self.world.add_up([*gradients, *totals.values()])
        norm = torch.nn.utils.get_total_norm(gradients)
        if not (norm + totals["loss"]).isfinite():
            raise DivergedError(f"the loss or its gradient turned NaN or infinite at update {number + 1}")

        if settings.clip_value:
            torch.nn.utils.clip_grad_value_(self.parameters.values(), settings.clip_value)
        if settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.parameters.values(), settings.clip_norm)
        self.optimizer.step(settings.rate_at(number))
        self.learner.after_update(tasks)
        return _means(totals, count) | {"gradient_norm": norm.item(), "learning_rate": settings.rate_at(number)}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Mean metrics on tasks of unseen classes. The tasks are the same for every epoch and every seed."""
        self.learner.eval()
        count, pools = self.settings.validation_tasks, self.validation_pools
        score: Callable[[TaskTensors], Tensors] = torch.func.vmap(self._score) if self.in_one_pass else self._score
        totals: Tensors = {}
        numbers = self.world.share(range(count))
        for start in range(0, len(numbers), VALIDATION_BATCH):
            some = numbers[start : start + VALIDATION_BATCH]
            tasks = [self._task([pools[i % len(pools)]], [0, VALIDATION_STREAM, i], training=False) for i in some]
            for batch in self._batches(tasks):
                _accumulate(totals, score(batch))
        self.world.add_up(list(totals.values()))
        means = _means(totals, count)
        variance = max(0, means.pop("accuracy_squared") - means["accuracy"] ** 2)
        return means | {"accuracy_interval": Z_95 * math.sqrt(variance / count)}

    def _task(self, pools: Sequence[Pool], seed: list[int], *, training: bool) -> TaskTensors:
        rng = np.random.default_rng(seed)
        pool = pools[int(rng.integers(len(pools)))]
        episode = self.sampler.draw(pool.classes, rng, training=training)
        task = pool.task(episode, self.world.device)
        # In a blend, strangers could not be told from the rest, and `unknown` would learn to give up.
        if training and NO_CLASS not in episode.target_labels and rng.random() < self.blend_share:
            task = blend(task, pools[int(rng.integers(len(pools)))], self.learner.backbone.views, rng)
        noise = rng.random(sum(self.learner.noise_sizes), np.float32)
        return task._replace(noise=torch.from_numpy(noise).to(self.world.device))

    def _batches(self, tasks: Sequence[TaskTensors]) -> Sequence[TaskTensors]:
        return [TaskTensors(*map(torch.stack, zip(*tasks, strict=True)))] if self.in_one_pass else tasks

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


def _means(totals: dict[str, Tensor], count: int) -> dict[str, float]:
    return dict(zip(totals, (torch.stack(list(totals.values())) / count).tolist(), strict=True))
