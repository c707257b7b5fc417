"""Parts from outside the package, written as docs/extending.md shows them."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import handful
from handful.core.errors import SettingsError
from handful.core.records import TrunkOutput
from handful_training.contracts import LearnerContract, TasksContract, TrunkContract, small_learner
from handful_training.data.any_shape import AnyShapeTasks
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.pool import Pool
from handful_training.data.task_source import TaskSource
from handful_training.data.wide import WideTasks
from handful_training.parts import plugins
from handful_training.recipes.config import load_config, stored_config
from handful_training.runs.run import Run
from tests import toy

MANUAL = Path(__file__).parents[2] / "docs/extending.md"
SHARES, TRUNK, _ = re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"))
OTHERS = """
from typing import ClassVar
import torch
from handful_training.plugin import *

def load_my_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 6, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())

class Linear(LayeredBackbone):
    def forward(self, weights, context, batch, step):
        return batch @ weights["matrix"]

class LinearConfig(BackboneSection):
    def build(self, layout, steps):
        return Linear({"matrix": torch.randn(*layout.input_shape, layout.ways)})

class Gate(Modulator):
    def forward(self, support):
        return Modulation({"matrix": support.inputs.mean().sigmoid()})

class GateConfig(ModulatorSection):
    def build(self, layout, backbone):
        return Gate()

class Halving(InnerLoop):
    steps = 2
    def rates(self, step, noise=None):
        return {"matrix": 0.5**step}

class HalvingConfig(InnerSection):
    steps: ClassVar = 2
    def build(self, adapted):
        return Halving()

class Squared(TargetObjective):
    def score(self, prediction, task, stage):
        return (prediction.after.softmax(1) - target_truth(task).float()).square().mean()

class SquaredConfig(ObjectiveSection):
    def build(self, layout, backbone):
        return Squared()

class Pairs(TasksSection):
    one_shape: ClassVar = True
    rotate: ClassVar = False
    min_classes: ClassVar = 2
    min_images: ClassVar = 3
    def layout(self, input_shape):
        return Layout(input_shape, 2, 1, 4)
    def draw(self, classes, rng, *, training):
        return deal(choose(classes, 2, rng), [1, 1], [2, 2], rng)

class NoSteps(CriticSection):
    pass
"""
ALL_OUTSIDE = """
method = "Mine"
trunk = "others:MyTrunk"
backbone = "others:LinearConfig"
modulator = "others:GateConfig"
inner = "others:HalvingConfig"
critic = { kind = "shares:SharesConfig", steps = 1 }
objective = "others:SquaredConfig"
tasks = "others:Pairs"
data.size = 8
train = { epochs = 1, updates_per_epoch = 2, tasks_per_update = 1, validation_tasks = 2 }
"""
MODULES = ("shares", "others", "broken")


def forget():
    """As in a new process."""
    plugins._modules.clear()
    plugins._entries.clear()
    for name in MODULES:
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "shares.py").write_text(SHARES)
    (tmp_path / "others.py").write_text(OTHERS + TRUNK)
    (tmp_path / "mine.toml").write_text(ALL_OUTSIDE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    forget()


def test_a_model_of_outside_parts_trains_evaluates_exports_and_runs_without_them(handful_train, tiny_data, folder):
    data = ["--data", tiny_data / "north", "--device=cpu"]
    scored = [*data, "--tasks=3", "--ways=2", "--shots=2", "--baseline=centroid", "--format=json"]
    named = ["--plugin=others", "--plugin", folder / "shares.py"]
    assert handful_train("fit", "mine.toml", *data, "--out=run").status == 0
    forget()
    assert "resuming" in handful_train("fit", "mine.toml", *data, "--out=run", "--set=train.epochs=2").err
    assert Run.open(folder / "run").last().weights["critic.strengths"] != 0.1

    forget()
    for refused in (handful_train("export", "run", "bundle"), handful_train("evaluate", "run", *scored)):
        assert refused.status == 1 and "add --plugin others --plugin shares" in refused.err
    assert not sys.modules.keys() & MODULES
    of_run = json.loads(handful_train("evaluate", "run", *scored, *named).out)["mean"]["run"]
    forget()
    assert handful_train("export", "run", "bundle", *named).status == 0

    forget()
    assert json.loads(handful_train("evaluate", "./bundle", *scored).out)["mean"]["./bundle"] == of_run
    assert "--plugin others" in handful_train("evaluate", "./bundle", *scored, "--pictures=pictures").err
    assert handful_train("export", "./bundle", "copy", "--self-contained").status == 0
    assert handful_train("fit", "mine.toml", *data, "--out=run", "--set=train.seed=1").status == 1
    forget()
    support, (targets, _) = toy.support(toy.CLASSES[:2]), toy.targets(toy.CLASSES[:2])
    result = handful.load(folder / "copy", "cpu").adapt_and_predict(support, targets)
    np.testing.assert_allclose(np.sum(result.probabilities, 1), np.ones(len(targets)), rtol=1e-5)
    assert not sys.modules.keys() & MODULES


def install(folder):
    info = folder / "site/shares-1.dist-info"
    info.mkdir(parents=True)
    shutil.move(folder / "shares.py", info.parent)
    (info / "METADATA").write_text("Name: shares\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[handful.parts.critic]\nshare = shares:SharesConfig\nsca = shares:Shares\n")
    sys.path.append(str(info.parent))


def test_an_entry_point_is_a_kind_that_a_stored_config_does_not_import(folder, tiny_config):
    install(folder)
    assert load_config(tiny_config).critic.kind == "sca" and "shares" not in sys.modules
    with pytest.raises(SettingsError, match=r"must be one of .*'share'"):
        load_config(tiny_config, ["critic=sahre"])
    table = load_config(tiny_config, ["critic=share", "critic.steps=4"]).model_dump(mode="json")
    assert table["critic"] == {"kind": "share", "steps": 4}

    forget()
    stored = stored_config(table, "run.json")
    assert stored.model_dump(mode="json") == table
    with pytest.raises(SettingsError, match=r"add --plugin share$"):
        stored.new_learner((8, 8, 3))
    assert "shares" not in sys.modules
    plugins.load_plugin("share")
    assert stored_config(table, "run.json").new_learner((8, 8, 3)).critic.strengths.shape == (4,)


@pytest.mark.parametrize("kind", ["shares:SharesConfig; echo", "../shares.py", "shares:a.b", ""])
def test_a_stored_kind_that_is_no_name_is_not_offered_as_an_option(tiny_config, kind):
    table = load_config(tiny_config).model_dump(mode="json") | {"critic": {"kind": kind}}
    with pytest.raises(SettingsError, match=r"run\.json: critic\.kind must be one of"):
        stored_config(table, "run.json")


def test_a_module_is_found_beside_a_config_that_is_extended(folder, monkeypatch):
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    Path("more.toml").write_text("extends = '../mine.toml'\ncritic.steps = 5")
    assert load_config("more.toml").new_learner((6,)).critic.steps == 5


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("critic=absent:Config", "there is no plug-in absent: install it, put absent.py beside the config"),
        ("critic=shares:Other", r"shares\.py has no class Other"),
        ("critic=shares:Shares", "must name a subclass of handful_training.plugin.CriticSection"),
        ("backbone=shares:SharesConfig", "must name a subclass of handful_training.plugin.BackboneSection"),
        ("critic=others:NoSteps", "names a class that lacks build and steps"),
        ("critic.step=2", "critic.step is not a setting"),
        ("critic.steps=0", "critic.steps = 0: input should be greater than 0"),
        ("critic=broken:Config", r"at line 2 of .*broken\.py \(ModuleNotFoundError: No module named 'not_there'"),
        ("critic=json:Config", r"json\.py has the name of another module"),
    ],
)
def test_a_mistake_is_named(folder, override, message):
    (folder / "broken.py").write_text("import math\nimport not_there")
    (folder / "json.py").touch()
    with pytest.raises(SettingsError, match=message):
        load_config("mine.toml", [override])


def test_a_plugin_file_that_is_not_there_is_named(handful_train):
    assert "there is no plug-in file gone.py" in handful_train("export", "run", "bundle", "--plugin=gone.py").err


def test_a_part_gets_its_noise_with_wide_tasks_too():
    pool = Pool("noise", torch.randn(60, 8), list(np.arange(60).reshape(6, 10)))
    source = TaskSource(WideTasks(), [pool], noise_size=5, outputs=[TrunkOutput(name="pooled", width=8)])
    assert source.for_training(0, 0, 0).noise.shape == (5,)


class TestTheManualsCritic(LearnerContract):
    @pytest.fixture
    def learner(self):
        return small_learner(critic={"kind": "shares:SharesConfig"})


class TestTheManualsTrunk(TrunkContract):
    @pytest.fixture
    def trunk(self):
        return load_config("mine.toml").trunk


class TestTasks(TasksContract):
    @pytest.fixture(params=[FixedTasks(rotate=True), AnyShapeTasks(), None], ids=["fixed", "any-shape", "outside"])
    def tasks(self, request):
        return request.param or load_config("mine.toml").tasks


@pytest.mark.parametrize(
    ("right", "wrong", "test"),
    [
        (".mean(0)", ".mean(0).detach()", "meta_gradients_match_finite_differences"),
        (".mean(0)", "[0]", "the_order_of_images_only_orders_the_answer"),
        ("0.01", "torch.rand(())", "it_keeps_nothing_of_a_task_and_draws_no_random_numbers"),
        ("self.steps", "self.count", "the_critics_outputs_are_declared_truly"),
    ],
)
def test_the_contract_catches_a_faulty_critic(folder, right, wrong, test):
    head, _, critic = SHARES.partition("class Shares(")
    (folder / "shares.py").write_text(f"{head}class Shares({critic.replace(right, wrong)}")
    learner = small_learner(critic={"kind": "shares:SharesConfig"})
    with pytest.raises(AssertionError):
        getattr(LearnerContract(), f"test_{test}")(learner)
