"""A program written against a release keeps working, and what it stored still opens, whole.

A kept bundle gives its old probabilities. A shipped model may improve, so only its labels are checked.

Each folder of fixtures/releases is what `tests.promises.keep` wrote in that release. 0.1.0 is commit bb6727c, and
0.1.0+438c29a is that commit. `test_stored_features.py` has the files that hold features and no images.
"""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handful
from handful.bundle.migration import SUCCESSORS
from handful_training.fitting.fit import fit
from handful_training.recipes.config import load_config
from handful_training.runs.run import Run
from tests import toy
from tests.promises.keep import CLASSES, COMMAND, DATA, example_pile, run_answer, run_task, surface, truth

RELEASES = Path(__file__).parent / "fixtures/releases"
each_release = pytest.mark.parametrize("release", sorted(RELEASES.glob("*/")), ids=lambda path: path.name)
each_run = pytest.mark.parametrize(
    "kept", sorted(RELEASES.glob("*/runs/*/")), ids=lambda path: f"{path.parents[1].name}-{path.name}"
)
INT8_TOLERANCE = 0.03  # Processors round the trunk differently.
REMOVED = {f"the model {name} is shipped" for name in ("default-1", "sca-1", "caml-1")} | {
    "config critic[set].guard is a key",
    "config backbone[kernel-head].damped is a key",
    "config backbone[kernel-head].damped is 0 unless given",
}
"""On purpose. The changelog has the step for each."""


def answer(release, name):
    return json.loads((release / "answers.json").read_bytes())[name]


def facts_of(release):
    return (release / "surface.txt").read_text().splitlines()


@cache
def load(name):
    return handful.load(name, "cpu")


def test_all_that_a_manual_showed_is_still_there_unless_it_was_removed_on_purpose(toy_bundle, tmp_path):
    promised = {fact for release in RELEASES.glob("*/") for fact in facts_of(release)}
    assert promised - set(surface(toy_bundle, tmp_path, "--all").splitlines()) == REMOVED


@pytest.mark.parametrize("name", sorted(SUCCESSORS))
def test_a_retired_name_is_unknown(name):
    with pytest.raises(handful.UnknownModelError, match=f"no model called '{name}': choose from default, "):
        handful.load(name)


@each_release
def test_its_configs_still_load_by_name(release):
    names = [fact.split()[2] for fact in facts_of(release) if fact.startswith("the config ")]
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
def test_its_classifier_gives_its_answers_with_its_bundle(release):
    expected, file, model = answer(release, "classifier"), release / "clothing.handful", load(release / "default")
    result = model.adapt_and_predict(file, example_pile())
    assert result.labels == expected["labels"]
    assert_allclose(result.probabilities, expected["probabilities"], atol=INT8_TOLERANCE)
    assert_allclose(model.adapt(file).predict(example_pile()).probabilities, result.probabilities, atol=1e-6)


@each_release
def test_its_classifier_keeps_every_example_and_is_adapted_again_by_todays_model(release):
    model = load("default")
    with ZipFile(file := release / "clothing.handful") as stored:
        examples = json.loads(stored.read("classifier.json"))["examples"]
        images = [stored.read(f"images/{number}.png") for number in range(len(examples))]
    classifier, labels = model.adapt(file), [example["label"] for example in examples]
    kept = [{"name": name, "label": label} for label, names in classifier.examples.items() for name in names]
    assert (kept, classifier.model_id) == (examples, model.model_id)
    result = classifier.predict(example_pile())
    assert result.labels == [truth()[path.name] for path in example_pile()]
    from_images = model.adapt_and_predict(images, example_pile(), labels=labels)
    assert_allclose(result.probabilities, from_images.probabilities, atol=INT8_TOLERANCE)


@pytest.mark.parametrize("bundle", sorted(RELEASES.glob("*/exported")), ids=lambda path: path.parent.name)
def test_the_bundle_that_it_exported_gives_the_answer_of_its_run(bundle):
    images = run_task()
    result = load(bundle).adapt_and_predict(images[:3], images[3:], labels=toy.CLASSES)
    assert_allclose(result.probabilities, np.exp(answer(bundle.parent, "primal-head")), atol=1e-3)


@pytest.mark.parametrize("kept", sorted(RELEASES.glob("*/projects/*/")), ids=lambda path: path.name)
def test_its_project_opens_whole_and_goes_on(kept, tmp_path, caplog):
    expected, release = answer(kept.parents[1], "projects")[kept.name], kept.parents[1]
    shutil.copytree(release / "photos", tmp_path / "photos")
    folder = shutil.copytree(kept, tmp_path / "projects" / kept.name)
    with handful.Project(folder) as project:
        assert project.model.name == "default"
        assert {"labels": project.labels, "history": [step.action for step in project.history()]} == expected
        assert {row.name: row.label for row in project.result()} == {f"{label}/1.jpg": label for label in CLASSES}
        project.label({"shoes/1.jpg": "shoes"})
    with handful.Project(folder) as project:
        assert project.labels == expected["labels"] | {"shoes/1.jpg": "shoes"}
    said = [message for message in caplog.messages if "retired" in message]
    once = ["the model default-1 is retired: the project keeps its labels and uses default"]
    assert said == (once if kept.name == "default-1" else [])

    with pytest.raises(handful.UnknownModelError):
        handful.Project(folder, model="default-1")
    with handful.Project(tmp_path / "new", images=tmp_path / "photos") as project:
        project.import_labels(kept.with_suffix(".csv"))
        assert project.labels == expected["labels"]


@each_release
@pytest.mark.parametrize("is_kept_bundle", [True, False])
def test_its_batch_output_is_kept_and_only_the_failed_task_runs_again(release, is_kept_bundle, tmp_path):
    shutil.copytree(release / "batch", tmp_path / "batch")
    out = shutil.copy(release / "batch.jsonl", tmp_path)
    toy.write(tmp_path / "batch/broken/support/blue/0.png", toy.png("blue"))
    arguments = [
        "batch",
        "batch",
        out,
        f"--model={release / 'default' if is_kept_bundle else 'default'}",
        "--device=cpu",
    ]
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
