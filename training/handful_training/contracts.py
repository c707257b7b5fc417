"""The tests that every part must pass, for the package's own and for plug-ins.

pytest collects a subclass whose name starts with `Test`. It supplies the fixture that its base class names.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.testing import assert_close

from handful.bundle.manifest import EMBED_FILE, WEIGHTS_FILE
from handful.core.settings import Settings
from handful.encoders.image import ImageEncoder
from handful.inputs import Source
from handful_training.data.episodes import NO_CLASS, Episode
from handful_training.data.sampler import TasksSection
from handful_training.export.check import check_graphs
from handful_training.export.graphs import export_graphs
from handful_training.model.ensemble import Ensemble
from handful_training.model.learner import Learner, LearnerConfig
from handful_training.parts.component import Layout, Tensors
from handful_training.parts.task import Prediction, Stage, TaskTensors, stack
from handful_training.runs.checkpoint import serialize
from handful_training.trunks.base import TrunkSection

PIXELS = Layout((16, 16, 3), ways=3, shots=2, targets=6)
FEATURES = PIXELS._replace(input_shape=(7,))
EARLY = Stage(epoch=0, epochs=4)
NUDGE = 1e-8
"""So small that no ReLU or max-pool changes sides, which makes an inner gradient jump."""


def small_learner(layout: Layout = FEATURES, **tables: Any) -> Learner:
    """From a config's tables. Unless they say otherwise, it takes one MAML step on a small backbone."""
    backbone = {"kind": "conv4", "filters": 3} if layout.has_pixels else {"kind": "head", "length": 3}
    tables = {"backbone": backbone, "inner": {"kind": "maml", "steps": 1, "rate": 0.1}} | tables
    config = LearnerConfig.model_validate(tables, context={"folders": [Path()]})
    torch.manual_seed(0)
    return config.build(layout)


def random_task(learner: Learner, seed: int = 0) -> TaskTensors:
    """In the learner's layout and floating-point type."""
    shape, ways, shots, targets, _ = learner.layout
    dtype = next(learner.parameters()).dtype
    random = torch.Generator().manual_seed(seed)

    def inputs(count: int) -> Tensor:
        if learner.layout.has_pixels:
            return torch.randint(256, (count, *shape), generator=random, dtype=torch.uint8)
        return torch.randn(count, *shape, generator=random, dtype=dtype)

    labels = torch.eye(ways, dtype=dtype).repeat_interleave(shots, 0)
    mislabelled = torch.zeros(len(labels), dtype=torch.bool)
    drawn = TaskTensors(inputs(len(labels)), labels, inputs(targets), torch.arange(targets) % ways, mislabelled)
    noise = torch.rand(sum(learner.noise_sizes), generator=random, dtype=dtype)
    return drawn._replace(noise=noise, class_ids=torch.cat([labels.argmax(1), drawn.target_labels]))


def answer(learner: Learner, task: TaskTensors) -> Prediction:
    return learner.predict(learner.adapt(task.support, task.support_labels), task.target)


def gradients(learner: Learner, loss: Tensor) -> Tensors:
    parameters = dict(learner.named_parameters())
    return dict(zip(parameters, torch.autograd.grad(loss, [*parameters.values()], materialize_grads=True), strict=True))


@contextmanager
def nudged(learner: Learner, changes: Tensors) -> Iterator[None]:
    """With each change added to the parameter of its name, and without gradients."""
    originals = {name: learner.get_parameter(name).data for name in changes}
    for name, change in changes.items():
        learner.get_parameter(name).data = originals[name] + change
    with torch.no_grad():
        yield
    for name, original in originals.items():
        learner.get_parameter(name).data = original


class LearnerContract:
    """For the fixture `learner`, which must be new for each test."""

    def test_meta_gradients_match_finite_differences(self, learner: Learner) -> None:
        task = random_task(learner.double())
        with torch.no_grad():  # A layer that starts at zero would hide the gradients of those before it.
            for weight in learner.parameters():
                if not weight.any():
                    weight.normal_(std=0.01)
        found = gradients(learner, learner.loss(task, EARLY)[0])
        # A random direction in each child of each part, so that a large gradient cannot hide a small, wrong one.
        for name, group in itertools.groupby(learner.named_parameters(), lambda item: item[0].split(".")[:2]):
            direction = {key: torch.randn_like(weight) for key, weight in group}
            losses = []
            for sign in (1, -1):
                with nudged(learner, {key: sign * NUDGE * change for key, change in direction.items()}):
                    losses.append(learner.loss(task, EARLY)[0].item())
            slope = (losses[0] - losses[1]) / (2 * NUDGE)
            expected = sum((found[key] * change).sum().item() for key, change in direction.items())
            assert abs(expected) > 1e-6, f"{'.'.join(name)} does not learn"
            assert math.isclose(slope, expected, rel_tol=1e-4, abs_tol=5e-7), f"{'.'.join(name)} has a wrong gradient"

    def test_vmap_gives_the_gradients_of_a_loop(self, learner: Learner) -> None:
        tasks = [random_task(learner.double(), seed) for seed in range(2)]

        def loss(task: TaskTensors) -> Tensor:
            return learner.loss(task, EARLY)[0]

        mapped, looped = torch.func.vmap(loss)(stack(tasks)), torch.stack([loss(task) for task in tasks])
        assert_close(gradients(learner, mapped.sum()), gradients(learner, looped.sum()))

    def test_it_keeps_nothing_of_a_task_and_draws_no_random_numbers(self, learner: Learner) -> None:
        task, weights, generator = random_task(learner), deepcopy(learner.state_dict()), torch.get_rng_state()
        first = answer(learner.eval(), task).after
        loss, metrics = learner.train().loss(random_task(learner, seed=1), EARLY)
        loss.backward()
        assert "accuracy" in metrics, "the objective's metrics lack accuracy"
        assert torch.equal(generator, torch.get_rng_state()), "it draws random numbers: set noise_size instead"
        assert torch.equal(first, answer(learner.eval(), task).after), "an answer depends on earlier tasks"
        assert_close(learner.state_dict(), weights, rtol=0, atol=0)

    def test_the_order_of_images_only_orders_the_answer(self, learner: Learner) -> None:
        task = random_task(learner.double().eval())
        # The order within a class stays, since HSML and SCA's task embedding read it.
        order = torch.arange(len(task.support)).view(learner.layout.ways, -1).roll(1, 0).T.flatten()
        shuffled = task._replace(
            support=task.support[order], support_labels=task.support_labels[order], target=task.target.flip(0)
        )
        assert_close(answer(learner, shuffled).after.flip(0), answer(learner, task).after)

    def test_independent_targets_is_declared_truly(self, learner: Learner) -> None:
        task = random_task(learner.double().eval())
        alone = answer(learner, task._replace(target=task.target[:1])).before
        is_independent = torch.allclose(alone, answer(learner, task).before[:1])
        assert is_independent == learner.accepts.independent_targets, f"independent_targets should be {is_independent}"

    def test_the_critics_outputs_are_declared_truly(self, learner: Learner) -> None:
        task = random_task(learner.eval())
        prediction = answer(learner, task)
        assert prediction.after.shape == prediction.before.shape == (len(task.target), learner.layout.ways)
        is_unchanged = torch.equal(prediction.before, prediction.after)
        assert learner.outputs.critic or is_unchanged, "the critic changes the answer: set its steps above 0"
        assert learner.outputs.unknown == (prediction.unknown is not None), "the critic's gives_unknown is wrong"


class ExportContract:
    """For the fixture `learner`. Tracing takes seconds or more."""

    def test_onnx_matches_pytorch_on_other_task_shapes(self, learner: Learner, tmp_path: Path) -> None:
        learner.after_update([random_task(learner)])
        model = Ensemble([learner]).eval()
        for name, graph in export_graphs(model).items():
            onnx.save(graph, tmp_path / name)
        (tmp_path / WEIGHTS_FILE).write_bytes(serialize(model.weights()))
        assert check_graphs(model, tmp_path) <= 1e-4


class TrunkContract:
    """For the fixture `trunk`, an instance of its config class."""

    size = 32

    def test_it_embeds_each_image_by_itself_into_its_outputs(self, trunk: TrunkSection, tmp_path: Path) -> None:
        record = trunk.write(self.size, tmp_path / EMBED_FILE)
        assert trunk.outputs in ((), record.outputs), "its outputs differ from those that write returns"
        settings = Settings.from_environment().model_copy(update={"cache": tmp_path / "cache"})
        encoder = ImageEncoder(tmp_path, record, self.size, settings, device="cpu")
        pixels = np.random.default_rng(0).integers(256, size=(3, self.size, self.size, 3), dtype=np.uint8)
        features = encoder.embed([Source(str(number), image) for number, image in enumerate(pixels)])
        assert features.shape == (len(pixels), sum(output.width for output in record.outputs))
        assert np.isfinite(features).all() and features.std(0).any(), "its features do not tell images apart"
        if record.precision == "float32":
            np.testing.assert_allclose(encoder.trunk.run(pixels, is_lone=False), features, rtol=1e-3, atol=1e-4)


class TasksContract:
    """For the fixture `tasks`, an instance of its config class."""

    def test_the_smallest_set_gives_sound_tasks_that_follow_from_the_seed(self, tasks: TasksSection) -> None:
        rows, layout = np.arange(tasks.min_classes * tasks.min_images), tasks.layout(FEATURES.input_shape)

        def draw(seed: int, training: bool) -> Episode:
            return tasks.draw(np.split(rows, tasks.min_classes), np.random.default_rng(seed), training=training)

        for seed, training in itertools.product(range(20), (True, False)):
            task = draw(seed, training)
            np.testing.assert_equal(vars(task), vars(draw(seed, training)), "it draws from another generator")
            assert len(task.target) and not set(task.support) & set(task.target), "targets must be other images"
            assert set(task.support_labels) == set(range(task.ways)), "each class needs an example"
            assert set(task.target_labels) <= {NO_CLASS, *range(task.ways)}
            assert task.ways <= layout.ways, "the task has more classes than its layout"
