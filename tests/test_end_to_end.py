"""The whole path, as a user takes it: train, export, serve, and label through the client."""

import subprocess

import numpy as np
import torch

import handful
from handful.inputs import Source
from handful_training.runs.run import Run
from tests import toy
from tests.live_server import live_server
from tests.training import tiny

CONFIG = """
extends = "own-data"
trunk = { kind = "hub", name = "resnet" }
data.size = 16
backbone.views = 1
inner.steps = 1
critic = { steps = 1, width = 4 }
train = { epochs = 2, updates_per_epoch = 3, tasks_per_update = 2, warmup_updates = 0, validation_tasks = 4 }
"""


def test_train_export_serve_and_label(tmp_path, settings):
    tiny.write_trunk(tmp_path / "resnet")
    tiny.write_set(tmp_path / "photos")
    (tmp_path / "mine.toml").write_text(CONFIG)
    for command in ("fit mine.toml --data photos --out run --device cpu", "export run mine"):
        subprocess.run([*tiny.COMMAND, *command.split()], cwd=tmp_path, check=True)

    support, (targets, truth) = toy.support(shots=2), toy.targets()
    with (
        live_server(tmp_path / "server", HANDFUL_MODEL=tmp_path / "mine") as server,
        handful.Client(server.url) as client,
    ):
        result = client.adapt_and_predict(support, targets)
    assert (result.model, result.labels) == ("mine", truth)

    run = Run.open(tmp_path / "run")
    images = [Source("image", image) for shots in [*support.values(), targets] for image in shots]
    shown, asked = torch.from_numpy(run.embedder(settings, "cpu").embed(images)).split(6)
    model = run.model(run.last())
    with torch.no_grad():
        expected = model.predict(model.adapt(shown, torch.eye(3).repeat_interleave(2, 0)), asked)
    np.testing.assert_allclose(result.probabilities, expected.after.softmax(1), atol=1e-4)
    np.testing.assert_allclose(result.unknown, expected.unknown.sigmoid(), atol=1e-4)
