"""The example plug-in: its own tests, and its arithmetic against autograd, SciPy and plain Conv4s."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from benchmarks.gpu.jobs import papers
from benchmarks.papers.plan import jobs
from examples.plugin import test_bmaml as example
from examples.plugin.bmaml import stein_step
from handful.core.errors import SettingsError
from handful_training.contracts import PIXELS, small_learner
from handful_training.parts.modulation import Film
from handful_training.recipes.config import load_config
from tests.training.methods import tiny

TestParticles, TestChaser = example.TestParticles, example.TestChaser
BACKBONE = example.BACKBONE | {"trunk_blocks": 0, "prior_precision": 0.3}


@pytest.fixture(autouse=True)
def beside_the_plugin(monkeypatch):
    monkeypatch.chdir(Path(example.__file__).parent)


@pytest.mark.parametrize("particles", [2, 4, 6])
def test_a_step_is_equation_8_of_liu_and_wang(particles):
    points, gradients = torch.randn(2, particles, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    bandwidth = np.median(pdist(points, "sqeuclidean")) / np.log(particles)

    def kernel(other, point):
        return (-(other - point).square().sum() / bandwidth).exp()

    def direction(point):
        pairs = zip(points, gradients, strict=True)
        return sum(torch.func.grad(kernel)(other, point) - kernel(other, point) * slope for other, slope in pairs)

    def named(rows):
        return {"a": rows[:, :6].reshape(-1, 2, 3), "b": rows[:, 6:]}

    expected = torch.stack([point + 0.1 * direction(point) / particles for point in points])
    assert_close(stein_step(named(points), named(gradients), 0.1), named(expected))


def test_the_particles_become_a_sample_of_a_normal_posterior():
    points = {"x": torch.linspace(-1, 1, 16)[:, None]}
    for _ in range(300):
        points = stein_step(points, {"x": (points["x"] - 3) / 0.5**2}, 0.1)
    assert points["x"].mean().item() == pytest.approx(3, abs=0.01)
    assert points["x"].std().item() == pytest.approx(0.5, abs=0.03)


def test_the_chaser_loss_is_that_of_separate_networks():
    objective = {"kind": "bmaml:ChaserConfig", "leader_rate": 0.02}
    learner = small_learner(PIXELS, backbone=BACKBONE, inner=example.INNER, objective=objective).double()
    task, plain = tiny.task(learner), small_learner(PIXELS).backbone.double()
    labels = task.support_labels.argmax(1)

    def logits(weights, images):
        return [
            plain({name: each[n] for name, each in weights.items()}, Film(), plain.encode(images), 0) for n in range(3)
        ]

    def step(weights, images, labels, rate):
        loss = sum(cross_entropy(each, labels, reduction="sum") for each in logits(weights, images))
        loss -= sum(torch.distributions.Normal(0, 0.3**-0.5).log_prob(each).sum() for each in weights.values())
        gradients = torch.autograd.grad(loss, [*weights.values()], create_graph=True)
        return stein_step(weights, dict(zip(weights, gradients, strict=True)), rate)

    chasers = step(dict(learner.backbone.initial), task.support, labels, 0.05)
    leaders = step(chasers, torch.cat([task.support, task.target]), torch.cat([labels, task.target_labels]), 0.02)
    expected = sum((chasers[name] - leaders[name].detach()).square().sum() for name in chasers)
    loss, _ = learner.loss(task, tiny.EARLY)
    assert_close(loss, expected)
    found, wanted = tiny.gradients(learner, loss), tiny.gradients(learner, expected)
    assert_close(*({name: each[name] for name in each if ".initial." in name} for each in (found, wanted)))
    assert_close(tiny.answer(learner, task).after.exp(), torch.stack(logits(chasers, task.target)).softmax(2).mean(0))


@pytest.mark.parametrize("table", [{"inner": example.INNER}, {"objective": "bmaml:ChaserConfig"}], ids=str)
def test_its_other_parts_need_its_backbone(table):
    with pytest.raises(SettingsError, match="take the backbone ParticlesConfig"):
        small_learner(tiny.PIXELS._replace(ways=2), **table)


def test_the_plan_and_the_queue_run_its_configs_at_mamls_budget(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    named = [job.config for job in jobs() if job.run == "bmaml"] + [(job.config, []) for job in papers()]
    paths = [Path(name) for name, _ in named if "bmaml" in Path(name).name]
    assert len(paths) == 3
    for path in paths:
        config, maml = load_config(path), load_config(path.stem.removeprefix("b"))
        assert (config.data, config.tasks, config.train) == (maml.data, maml.tasks, maml.train)
        shapes, plain = (each.new_learner((32, 32, 3)).backbone.adapted for each in (config, maml))
        assert shapes == {name: (5, *shape) for name, shape in plain.items()}
