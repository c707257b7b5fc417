"""Changes to a task's features that imitate what people's images do: runs, backgrounds, poses and levels.

Few training sets have these traits. The model reads only similarities, so imitations in feature space are enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from handful.core.records import LEVEL_OUTPUT, TrunkOutput
from handful_training.data.episodes import choose, log_uniform
from handful_training.data.pool import Pool
from handful_training.parts.task import TaskTensors

SHAKES, MIN_SPREAD = 128, 1e-12
LABELLED_RUN_SHARE, BURST_SHARE, MOST_IN_BURSTS, LONGEST_BURST = 0.2, 0.25, 40, 8
MOST_ANGLES, NARROW_SHARE, NARROW_WIDTHS = 4, 0.35, (3, 40)


@dataclass(frozen=True)
class Distorter:
    outputs: Sequence[TrunkOutput]
    rng: np.random.Generator

    def in_runs(self, task: TaskTensors, shakes: Tensor, most: int) -> TaskTensors:
        """Some of the targets become runs of near-copies, and most of the others go. The examples may be frames too.

        `shakes` are differences between a frame and the mean of its run.
        """
        rng, longest, amount = self.rng, log_uniform(3, 40, self.rng), np.exp(self.rng.normal(0, 0.3))

        def repeated(count: int, longest: int, most: int) -> Tensor:
            lengths = rng.integers(1 if rng.random() < 0.5 else longest, longest + 1, count)
            lengths = np.where(rng.random(count) < rng.choice([0, 0, 0.7]), 1, lengths)
            return torch.from_numpy(np.repeat(np.arange(count), lengths)[:most])

        def shaken(images: Tensor) -> Tensor:
            first, second = shakes[torch.from_numpy(rng.integers(len(shakes), size=(2, len(images))))]
            return images + (first - second) * float(amount / np.sqrt(2))

        sources, labels = task.target, task.target_labels
        if rng.random() < LABELLED_RUN_SHARE:
            order = torch.from_numpy(rng.permutation(len(sources) + len(task.support)))
            sources = torch.cat([sources, task.support])[order]
            labels = torch.cat([labels, task.support_labels.argmax(1)])[order]
        rows = repeated(len(sources), longest, min(most, log_uniform(2 * longest + 16, 260, rng)))
        task = task._replace(target=shaken(sources[rows]), target_labels=labels[rows])
        if rng.random() < BURST_SHARE and len(task.support) <= MOST_IN_BURSTS:
            rows = repeated(len(task.support), min(longest, LONGEST_BURST), LONGEST_BURST * MOST_IN_BURSTS)
            support, labels, mislabelled = shaken(task.support[rows]), task.support_labels[rows], task.mislabelled[rows]
            return task._replace(support=support, support_labels=labels, mislabelled=mislabelled)
        return task

    def shakes(self, pool: Pool) -> Tensor:
        """An imitation of how the frames of a run differ, from how a set's images do."""
        rng, rows = self.rng, pool.inputs[torch.from_numpy(self.rng.integers(len(pool.inputs), size=SHAKES))]
        shakes = rows - rows.mean(0)
        if rng.random() < 0.7:  # Then they lie in other directions than the classes do.
            shakes = shakes * shakes.new_tensor(rng.choice([-1, 1], shakes.shape[1]))
        amounts = np.exp(rng.uniform(np.log(0.1), np.log(0.5)) + rng.normal(0, 0.3, len(self.outputs)))
        return shakes * self._by_column(amounts, shakes)

    def blended(self, task: TaskTensors, other: Pool) -> TaskTensors:
        """Another set's features bring clusters, as patients or cameras do. They may partly follow the classes."""
        rng, own = self.rng, torch.cat([task.support, task.target])
        labels = np.concatenate([task.support_labels.argmax(1).cpu(), task.target_labels.cpu()])
        clusters = choose(other.classes, min(len(other.classes), log_uniform(2, 10, rng)), rng)
        is_fixed = rng.random() < 0.25
        if is_fixed:  # A few fixed cameras, each with one background.
            clusters = [rng.choice(rows, 1) for rows in clusters[: rng.integers(2, 5)]]
        coincidence = rng.choice([0, 0, rng.random()])
        numbers = np.where(rng.random(len(own)) < coincidence, labels, rng.integers(0, 1000, len(own))) % len(clusters)
        rows = [clusters[number][rng.integers(len(clusters[number]))] for number in numbers]
        foreign = other.inputs[torch.tensor(rows)].to(own.device)

        mean = own.mean(0)
        own, foreign = own - mean, foreign - foreign.mean(0)
        angle = rng.uniform(0.5, 1.25) if is_fixed else rng.uniform(0.3, 1)
        angles = rng.normal(angle, 0.25, len(self.outputs)).clip(0, 1.35)
        matching = np.sqrt(self._spreads(own) / (self._spreads(foreign) + MIN_SPREAD)).clip(max=100)
        if is_fixed and rng.random() < 0.5:  # The first class is the empty scene.
            own[labels == 0] = own[labels == 0] * float(rng.uniform(0.15, 0.5)) - own[labels == 0].mean(0) / 10
        mixed = own * self._by_column(np.cos(angles), own) + foreign * self._by_column(np.sin(angles) * matching, own)
        return _with_images(task, mean + mixed)

    def posed(self, task: TaskTensors, other: Pool) -> TaskTensors:
        """Each image gets a few random angles, and moves along a smooth curve for each."""
        rng, images = self.rng, torch.cat([task.support, task.target])
        angles = rng.uniform(0, rng.uniform(1.5, 2 * np.pi), (len(images), log_uniform(1, MOST_ANGLES, rng), 1))
        harmonics = np.arange(1, rng.integers(2, 5))
        waves = np.concatenate([wave(angles * harmonics) / harmonics for wave in (np.sin, np.cos)], 1)
        places = images.new_tensor((waves - waves.mean(0)).reshape(len(images), -1))
        first, second = other.inputs[torch.from_numpy(rng.integers(len(other.inputs), size=(2, places.shape[1])))]
        # With these signs they lie off the training sets' directions, which the whitening has learned to ignore.
        moves = places @ ((first - second).to(images.device) * images.new_tensor(rng.choice([-1, 1], images.shape[1])))
        lengths = np.exp(rng.uniform(-1.4, -0.3) + rng.normal(0, 0.3, len(self.outputs)))
        amounts = lengths * np.sqrt(self._spreads(images - images.mean(0)) / (self._spreads(moves) + MIN_SPREAD))
        return _with_images(task, images + moves * self._by_column(amounts.clip(max=100), images))

    def offset(self, task: TaskTensors, other: Pool) -> TaskTensors:
        """The whole pile moves a little towards another set, and loses some detail."""
        rng, mean = self.rng, task.target.mean(0)
        direction = other.inputs[rng.integers(len(other.inputs))].to(mean.device) - mean
        everything = torch.cat([task.support, task.target])
        lengths = np.exp(rng.uniform(-1.2, 0) + rng.normal(0, 0.35, len(self.outputs)))
        amounts = lengths * np.sqrt(self._spreads(everything - mean) / (self._spreads(direction[None]) + MIN_SPREAD))
        shrunk = (task.target - mean) * float(rng.uniform(0.75, 1))
        return task._replace(target=mean + shrunk + direction * self._by_column(amounts.clip(max=100), mean))

    def with_levels(self, task: TaskTensors) -> TaskTensors:
        """Deep images. Their level is noise, or a hint, or all that tells the classes apart."""
        rng, images, ways = self.rng, torch.cat([task.support, task.target]), task.support_labels.shape[1]
        labels = np.concatenate([task.support_labels.argmax(1).cpu(), task.target_labels.cpu()])
        role = rng.choice(["noise", "hint", "all"], p=[0.4, 0.2, 0.4])
        steps = rng.permutation(ways + 1) + rng.normal(0, 0.15, ways + 1)
        if role == "noise":
            levels = rng.normal(0, 1, len(images))
        else:
            levels = steps[labels] + rng.normal(0, rng.uniform(0.01, 0.22 if role == "all" else 1), len(images))
        if role == "all":
            alike = images[torch.from_numpy(rng.choice(np.flatnonzero(labels == labels[0]), len(images)))]
            mixed = alike + images[torch.from_numpy(rng.permutation(len(images)))] * float(rng.uniform(0.2, 0.6))
            images = images[0] + (mixed - mixed.mean(0)) * float(np.exp(rng.uniform(-3, 0)))
        columns = np.stack([levels * rng.choice([1, rng.random()]), levels + rng.normal(0, 0.05, len(images))], 1)
        scaled = rng.uniform(3, 11) + columns * np.exp(rng.uniform(-6.5, -1))
        if role == "noise" and rng.random() < 0.4:  # Only some of the images were stretched.
            scaled[rng.random(len(scaled)) < rng.random()] = 0
        images[:, self._columns(LEVEL_OUTPUT)] = images.new_tensor(scaled)
        return _with_images(task, images)

    def without(self, task: TaskTensors, outputs: Sequence[TrunkOutput]) -> TaskTensors:
        """As the SDK reads stored features that lack those outputs."""
        keep = self._by_column(np.array([output not in outputs for output in self.outputs]), task.support)
        return task._replace(support=task.support * keep, target=task.target * keep)

    def as_foreign(self, task: TaskTensors) -> TaskTensors:
        """[n, views, width]: a few outputs as they are, most often one of those that make `Features.vectors`."""
        rng, images = self.rng, torch.cat([task.support, task.target])
        wide = [output for output in self.outputs if output.width == self.outputs[0].width]
        odds = np.array([1 + 8 * output.in_vectors for output in wide])
        count = min(len(wide), rng.choice([1, 1, 1, 2, 3, 6]))
        chosen = rng.choice(len(wide), count, replace=False, p=odds / odds.sum())
        views = torch.stack([images[:, self._columns(wide[number])] for number in chosen], 1)
        if rng.random() < NARROW_SHARE:
            views = self._narrowed(views.flatten(1))[:, None]
        views = views + views.std() * float(rng.choice([0, rng.uniform(0, 2)]))
        return _with_images(task, views.flatten(1)[:, None] if rng.random() < 0.3 else views)

    def _narrowed(self, rows: Tensor) -> Tensor:
        """A few leading principal components, as in measurements or small pictures, where neighbours are close."""
        offsets = rows - rows.mean(0)
        variances, axes = torch.linalg.eigh(offsets @ offsets.T)
        return (axes * variances.clamp(min=0).sqrt())[:, -log_uniform(*NARROW_WIDTHS, self.rng) :]

    def _spreads(self, offsets: Tensor) -> np.ndarray:
        starts = np.cumsum([0, *(output.width for output in self.outputs[:-1])])
        return np.add.reduceat(offsets.square().mean(0).cpu().numpy(), starts)

    def _by_column(self, values: np.ndarray, like: Tensor) -> Tensor:
        return like.new_tensor(np.repeat(values, [output.width for output in self.outputs]))

    def _columns(self, output: TrunkOutput) -> slice:
        start = sum(each.width for each in self.outputs[: self.outputs.index(output)])
        return slice(start, start + output.width)


def _with_images(task: TaskTensors, images: Tensor) -> TaskTensors:
    support, target = images.split([len(task.support), len(task.target)])
    return task._replace(support=support, target=target)
