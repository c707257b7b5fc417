import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from handful.core.errors import ModelError, OutputError, SettingsError
from handful_training.data.pool import Pool
from handful_training.fitting.distributed import World
from handful_training.fitting.trainer import Trainer
from handful_training.model.learner import Learner
from handful_training.recipes.config import load_config
from handful_training.runs.checkpoint import Checkpoint
from handful_training.runs.run import LAST_FILE, Run
from tests.live_server import free_port, wait_until
from tests.training import tiny

# Adam turns the rounding noise in a gradient of zero into a whole step, as for a bias before batch norm.
SAME_GRADIENT = {"rtol": 1e-3, "atol": 1e-4}
ONE_UPDATE = ("train.epochs=1", "train.updates_per_epoch=1")


@pytest.fixture
def train(tiny_config, tiny_data, tmp_path):
    return lambda *overrides, out="run", **options: tiny.train(
        tiny_config, tiny_data, tmp_path / out, *overrides, **options
    )


class Unconnected(World):
    """One process of several, which keeps its own share of the gradient."""

    def add_up(self, tensors):
        pass


def assert_same_run(one, other):
    one, other = one.last(), other.last()
    torch.testing.assert_close((one.weights, one.optimizer), (other.weights, other.optimizer), rtol=0, atol=0)
    assert [epoch["validation"] for epoch in one.history] == [epoch["validation"] for epoch in other.history]


def first_gradient(run):
    return {name: 10 * value for name, value in run.last().optimizer.items() if name.endswith("/exp_avg")}


def test_training_improves_on_unseen_classes_and_is_logged(train):
    longer = ("train.epochs=8", "train.updates_per_epoch=5", "train.learning_rate=0.05")
    run = train(*longer, "critic=", "backbone.filters=8", "inner.rate=0.3")
    losses = [epoch["validation"]["loss"] for epoch in run.last().history]
    assert losses[-1] < 0.85 * losses[0]
    board = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("validation/loss")] == pytest.approx(losses)
    assert [event.step for event in board.Scalars("train/loss")] == [10, 20, 30, 40]


def test_the_seed_decides_the_run(train, tiny_run):
    assert_same_run(train(), tiny_run)
    with pytest.raises(AssertionError):
        assert_same_run(train("train.seed=1", out="other"), tiny_run)


def test_a_run_stopped_after_every_update_ends_the_same(train, tiny_run):
    assert [train(minutes=0).last().updates for _ in range(7)] == [1, 2, 3, 4, 5, 6, 6]
    assert_same_run(train(), tiny_run)


def test_muon_resumes_exactly_too(train):
    muon = ("train.muon=true", "train.epochs=1")
    assert any(name.endswith("/momentum_buffer") for name in train(*muon, minutes=0).last().optimizer)
    assert_same_run(train(*muon), train(*muon, out="unbroken"))


def test_sets_are_drawn_as_often_as_their_repeats_say(train, monkeypatch):
    drawn, task = [], Pool.task
    monkeypatch.setattr(Pool, "task", lambda pool, *rest: drawn.append(pool.name) or task(pool, *rest))
    train(*ONE_UPDATE, "critic=", "train.tasks_per_update=30", "data.validation_share=0", "data.repeats={'s*' = 9}")
    assert 23 < drawn[:30].count("south") < 30


def test_a_killed_run_resumes_to_the_same_weights(train, tiny_config, tiny_data, tmp_path):
    longer = "train.epochs=15"
    command = [*tiny.COMMAND, "fit", tiny_config, "--data", tiny_data, "--out", tmp_path / "run", "--set", longer]
    with subprocess.Popen([*command, "--device", "cpu"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((tmp_path / "run" / LAST_FILE).exists, 180)
        finally:
            process.kill()
    assert 0 < Run.open(tmp_path / "run").last().updates < 30
    assert_same_run(train(longer), train(longer, out="unbroken"))


def test_ctrl_c_finishes_the_update_and_saves_it(train, tiny_run, tmp_path, monkeypatch):
    after_update = Learner.after_update
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "after_update", lambda *all: (signal.raise_signal(signal.SIGINT), after_update(*all)))
        train()
    assert Run.open(tmp_path / "run").last().updates == 1
    assert_same_run(train(), tiny_run)


def test_two_gloo_processes_take_the_update_of_one(train, tiny_config, tiny_data, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    fit = ["fit", tiny_config, "--data", tiny_data, "--out", tmp_path / "two", "--device", "cpu"]
    settings = ("train.epochs=1", "train.learning_rate=1e-4", "train.final_learning_rate=")
    fit += [f"--set={setting}" for setting in settings]
    done = subprocess.run([*torchrun, *rendezvous, "-m", "handful_training", *fit], capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("epoch 1/1") == 1, done.stderr
    one, two = train(*settings), Run.open(tmp_path / "two")
    torch.testing.assert_close(first_gradient(two), first_gradient(one), **SAME_GRADIENT)
    for part in ("train", "validation"):
        assert two.last().history[0][part] == pytest.approx(one.last().history[0][part], rel=1e-3)


@pytest.mark.parametrize("vmap", [False, True])
def test_dropout_gives_the_same_gradient_however_the_tasks_are_shared(vmap):
    pool = Pool(
        "noise", torch.randn(40, 12, generator=torch.Generator().manual_seed(0)), list(np.arange(40).reshape(8, 5))
    )

    def gradient(processes, dropout=0.5):
        small = ["backbone.views=3", "critic=", "inner=none", "tasks={kind='fixed', targets=2}", "train.clip_norm="]
        config = load_config("own-data", [*small, f"modulator.dropout={dropout}", f"train.vmap={str(vmap).lower()}"])
        total = 0
        for rank in range(processes):
            learner = config.new_learner((12,))
            Trainer(config, learner, [pool], [], Unconnected(torch.device("cpu"), rank, processes)).update(0)
            total += learner.modulator.from_encoding.weight.grad
        return total

    torch.testing.assert_close(gradient(3), gradient(1))
    assert not torch.allclose(gradient(1, dropout=0), gradient(1))


def test_tasks_in_one_pass_give_the_gradient_of_a_loop(train):
    loop, mapped = train(*ONE_UPDATE), train(*ONE_UPDATE, "train.vmap=true", out="mapped")
    torch.testing.assert_close(first_gradient(mapped), first_gradient(loop), **SAME_GRADIENT)
    assert mapped.last().history[0]["validation"] == pytest.approx(loop.last().history[0]["validation"], rel=1e-3)


def test_gradients_are_clipped(train):
    by_norm = first_gradient(train(*ONE_UPDATE, "train.clip_norm=0.01"))
    by_value = first_gradient(train(*ONE_UPDATE, "train.clip_value=0.001", out="other"))
    assert torch.nn.utils.get_total_norm(by_norm.values()) == pytest.approx(0.01, rel=1e-3)
    assert max(gradient.abs().max() for gradient in by_value.values()) == pytest.approx(0.001, rel=1e-3)


def test_bfloat16_stays_near_float32(train):
    larger = "data.size=16"  # On a CPU with AMX, torch's bfloat16 gradient of a strided 1 x 1 map is wrong.
    full, half = (train(*ONE_UPDATE, larger, f"train.bfloat16={flag}", out=flag) for flag in ("false", "true"))
    full, half = (run.last().history[0]["train"]["loss"] for run in (full, half))
    assert half != full and half == pytest.approx(full, rel=0.1)


@pytest.mark.cuda
@pytest.mark.parametrize("option", ["vmap=true", "vmap=false", "compile=true", "bfloat16=true"])
def test_cuda_trains_like_the_cpu_and_the_cpu_resumes_it(train, option):
    on_gpu, on_cpu = train(*ONE_UPDATE, f"train.{option}", device="cuda"), train(*ONE_UPDATE, out="cpu")
    losses = [run.last().history[0]["train"]["loss"] for run in (on_gpu, on_cpu)]
    assert losses[0] == pytest.approx(losses[1], rel=0.1 if "bfloat16" in option else 0.01)
    assert train(*ONE_UPDATE, "train.epochs=2").last().updates == 2


@pytest.mark.cuda
def test_replayed_updates_train_like_launched_ones(train):
    caml = ("critic=", "modulator={kind='caml', size=8, centred=true, embedder='strided'}", "train.updates_per_epoch=4")
    launched, replayed = (
        train(*caml, "train.learning_rate=1e-4", f"train.cuda_graph={flag}", out=flag, device="cuda").last()
        for flag in ("false", "true")
    )
    for expected, epoch in zip(launched.history, replayed.history, strict=True):
        assert epoch["train"]["loss"] == pytest.approx(expected["train"]["loss"], rel=0.02)
    nodes = "modulator.graph.nodes"
    torch.testing.assert_close(replayed.weights[nodes], launched.weights[nodes], atol=0.05, rtol=0)


def test_a_nan_loss_stops_the_run_and_keeps_its_checkpoint(train, tiny_run, tmp_path, monkeypatch):
    loss = Learner.loss

    def spoiled(self, task, stage):
        value, metrics = loss(self, task, stage)
        return value * (torch.nan if stage.epoch == 2 else 1), metrics

    with monkeypatch.context() as patch, pytest.raises(ModelError, match=r"NaN .* at update 5\. .* keeps update 4"):
        patch.setattr(Learner, "loss", spoiled)
        train()
    assert_same_run(train(), tiny_run)


def test_the_best_epochs_are_kept_and_their_logits_averaged(train, monkeypatch):
    accuracies, weights = iter([0.5, 0.9, 0.7, 0.6]), []

    def validate(trainer):
        weights.append(trainer.learner.backbone.initial["output_weight"].detach().clone())
        return {"accuracy": next(accuracies), "accuracy_interval": 0}

    monkeypatch.setattr(Trainer, "validate", validate)
    run = train("train.epochs=4", "train.ensemble=2")
    assert sorted(path.stem for path in run.folder.glob("*.safetensors")) == ["best-0002", "best-0003", "last"]
    model = run.model(run.last())
    members = list(model.members.values())
    torch.testing.assert_close([member.backbone.initial["output_weight"] for member in members], weights[1:3])
    support, target = torch.randint(256, (2, 3, 8, 8, 3), dtype=torch.uint8)
    first, second, both = (each.predict(each.adapt(support, torch.eye(3)), target).after for each in [*members, model])
    torch.testing.assert_close(both, (first + second) / 2)


def test_a_run_without_validation_yields_its_last_weights(train):
    run = train(*ONE_UPDATE, "data.validation_share=0")
    torch.testing.assert_close(run.model(run.last()).weights(), run.last().weights)


def test_init_starts_from_a_bundle_and_keeps_it_if_training_harms(train, ensemble_bundle, monkeypatch):
    accuracies = iter([0.9, 0.5])
    monkeypatch.setattr(Trainer, "validate", lambda _: {"accuracy": next(accuracies), "accuracy_interval": 0})
    run = train(*ONE_UPDATE, "critic=", "train.seed=1", init=str(ensemble_bundle.folder))
    chosen, start = run.model(run.last()).weights(), load_file(ensemble_bundle.folder / "weights.safetensors")
    torch.testing.assert_close(chosen, {name: start[name] for name in chosen})
    assert run.record.data["init"]["model_id"] == ensemble_bundle.model_id
    with pytest.raises(ModelError, match=r"--init pair does not fit the config, which needs a tensor backbone"):
        train("backbone.filters=5", init=str(ensemble_bundle.folder), out="wider")


def test_a_run_can_be_lengthened_but_not_turned_into_another(train, tiny_config, tiny_data, tmp_path):
    train("train.epochs=1")
    run = train("train.epochs=2")
    assert run.last().updates == 4
    assert run.record.data["changes"] == [{"update": 2, "key": "train.epochs", "from": 1, "to": 2}]
    before = (run.folder / LAST_FILE).read_bytes()
    with pytest.raises(SettingsError, match=r"other settings \(backbone.filters = 4\)"):
        train("backbone.filters=5")
    with pytest.raises(SettingsError, match="other classes or images"):
        tiny.train(tiny_config, tiny_data / "north", run.folder)
    assert (run.folder / LAST_FILE).read_bytes() == before


def test_a_folder_of_other_files_or_in_use_is_left_alone(train, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.txt").write_text("mine")
    with pytest.raises(OutputError, match="holds other files"):
        train(out="mine")
    with FileLock(tmp_path / "run/.lock"), pytest.raises(OutputError, match="another command is training"):
        train()


def test_a_damaged_or_newer_run_is_refused_by_name(tiny_run, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_run.folder, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr("handful_training.runs.checkpoint.FORMAT_VERSION", 2)
        tiny_run.last().write(folder / LAST_FILE)
    with pytest.raises(ModelError, match="checkpoint format version 2"):
        Checkpoint.read(folder / LAST_FILE)
    (folder / LAST_FILE).write_bytes((tiny_run.folder / LAST_FILE).read_bytes()[:-9])
    with pytest.raises(ModelError, match=r"last\.safetensors is missing or damaged"):
        Run.open(folder).last()
    (folder / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(ModelError, match="checkpoint format version 2"):
        Run.open(folder)


def test_the_command_ends_a_mistake_in_one_line(handful_train, tiny_config, tmp_path):
    ended = handful_train("fit", tiny_config, "--data", tmp_path / "nowhere", "--out", tmp_path / "run")
    assert ended.status == 1 and ended.err.count("\n") == 1 and "nowhere cannot be read" in ended.err
    assert not (tmp_path / "run").exists()
