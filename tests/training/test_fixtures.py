"""Files of format version 1, as `handful-train` wrote them. They must open for ever: never write them again."""

import shutil
from pathlib import Path

import numpy as np
import torch

import handful
from handful.inputs import Source
from handful_training.fitting.fit import fit
from handful_training.runs.run import Run
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUPPORT, (TARGETS, _) = toy.support(shots=2), toy.targets(each=1)
PROBABILITIES = [[0.08, 0.8847, 0.0353], [0.0092, 0.9836, 0.0073], [0.0714, 0.4792, 0.4494]]


def test_a_version_1_bundle_gives_its_answer():
    result = handful.load(FIXTURES / "bundle-v1", device="cpu").adapt_and_predict(SUPPORT, TARGETS)
    np.testing.assert_allclose(result.probabilities, PROBABILITIES, atol=1e-3)


def test_a_version_1_run_gives_the_same(settings):
    run = Run.open(FIXTURES / "run-v1")
    images = [Source("image", image) for shots in [*SUPPORT.values(), TARGETS] for image in shots]
    support, target = torch.from_numpy(run.embedder(settings, "cpu").embed(images)).split([6, 3])
    model = run.model(run.last())
    logits = model.predict(model.adapt(support, torch.eye(3).repeat_interleave(2, 0)), target).after
    np.testing.assert_allclose(logits.softmax(1).detach(), PROBABILITIES, atol=1e-3)


def test_a_version_1_run_resumes(tmp_path):
    run = Run.open(shutil.copytree(FIXTURES / "run-v1", tmp_path / "run"))
    assert run.last().updates == 3
    assert fit(run.config, FIXTURES / "run-v1-data", run.folder, device="cpu")
    steps = {value.item() for name, value in run.last().optimizer.items() if name.endswith("/step")}
    assert (run.last().updates, steps) == (4, {4})
