"""A program written against a release keeps working, and what it stored still opens, with the same answers.

Each folder of fixtures/releases is what `tests.promises.keep` wrote in that release. 0.1.0 is commit bb6727c.
"""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handful
from handful_training.fitting.fit import fit
from handful_training.recipes.config import load_config
from handful_training.runs.run import Run
from tests import toy
from tests.promises.keep import COMMAND, DATA, example_pile, run_answer, surface

RELEASES = Path(__file__).parent / "fixtures/releases"
each_release = pytest.mark.parametrize("release", sorted(RELEASES.glob("*/")), ids=lambda path: path.name)
each_run = pytest.mark.parametrize("kept", sorted(RELEASES.glob("*/runs/*/")), ids=lambda path: path.name)
INT8_TOLERANCE = 0.03  # Processors round the trunk differently.


def answer(release, name):
    return json.loads((release / "answers.json").read_bytes())[name]


def facts_of(release):
    """Without the files that the shipped configs were put together from, which no page of the manual showed."""
    facts = (release / "surface.txt").read_text().splitlines()
    return [fact for fact in facts if not fact.startswith("config shared/")]


@cache
def load(name):
    return handful.load(name, "cpu")


@each_release
def test_every_name_argument_flag_route_code_setting_and_config_key_is_still_there(release, toy_bundle, tmp_path):
    today = set(surface(toy_bundle, tmp_path).splitlines())
    assert [fact for fact in facts_of(release) if fact not in today] == []


@each_release
def test_its_configs_still_load_by_name(release):
    names = [fact.split()[1] for fact in facts_of(release) if fact.endswith(".toml is shipped") and "/" not in fact]
    assert names and all(load_config(name).method for name in names)


@pytest.mark.parametrize(
    ("status", "arguments"),
    [(0, []), (1, ["absent.png"]), (1, ["damaged.png"]), (2, ["--no-such-flag"]), (130, [])],
)
def test_exit_statuses(status, arguments, toy_bundle, toy_task, tmp_path):
    toy.write(tmp_path / "damaged.png", toy.png("red")[:50])
    ctrl_c = (
        "import handful.cli.predict as p, signal; p.read_support = lambda *_: signal.raise_signal(signal.SIGINT)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job inherits a deaf ear.
    )
    command = [*COMMAND[:-1], (ctrl_c if status == 130 else "") + COMMAND[-1]]
    ended = subprocess.run(
        [*command, "predict", toy_task.support, toy_task.target, f"--model={toy_bundle}", *arguments], cwd=tmp_path
    )
    assert ended.returncode == status


@each_release
@pytest.mark.parametrize("is_kept_bundle", [True, False])
def test_its_classifier_gives_its_answers_with_its_bundle_and_with_todays(release, is_kept_bundle):
    expected, file = answer(release, "classifier"), release / "clothing.handful"
    model = load(release / "default" if is_kept_bundle else "default")
    result = model.adapt_and_predict(file, example_pile())
    assert result.labels == expected["labels"]
    assert_allclose(result.probabilities, expected["probabilities"], atol=INT8_TOLERANCE)
    assert_allclose(model.adapt(file).predict(example_pile()).probabilities, result.probabilities, atol=1e-6)
    by_its_own = load(release / "default").adapt_and_predict(file, example_pile())
    assert_allclose(result.unknown, by_its_own.unknown, atol=1e-4)


@each_release
def test_its_batch_output_is_kept_and_only_the_failed_task_runs_again(release, tmp_path):
    shutil.copytree(release / "batch", tmp_path / "batch")
    out = shutil.copy(release / "batch.jsonl", tmp_path)
    toy.write(tmp_path / "batch/broken/support/blue/0.png", toy.png("blue"))
    arguments = ["batch", "batch", out, f"--model={release / 'default'}", "--device=cpu"]
    printed = subprocess.check_output([*COMMAND, *arguments], cwd=tmp_path, text=True)
    assert "2 finished (1 by an earlier run)" in printed
    before, after = (
        {record["id"]: record for record in map(json.loads, Path(path).read_text().splitlines())}
        for path in (release / "batch.jsonl", out)
    )
    assert after["colours"] == before["colours"]
    assert "error" in before["broken"] and "error" not in after["broken"]


@each_run
def test_its_checkpoint_gives_its_answer(kept):
    assert_allclose(run_answer(Run.open(kept)), answer(kept.parents[1], kept.name), rtol=1e-3, atol=1e-3)


@each_run
def test_its_checkpoint_resumes_with_its_optimizer(kept, tmp_path):
    run = Run.open(shutil.copytree(kept, tmp_path / "run"))
    longer = run.config.model_copy(update={"train": run.config.train.model_copy(update={"epochs": 2})})
    assert fit(longer, DATA, run.folder, device="cpu")
    steps = {value.item() for name, value in run.last().optimizer.items() if name.endswith("/step")}
    assert (run.last().updates, max(steps)) == (8, 8)
    assert np.isfinite(run.last().history[-1]["train"]["loss"])
