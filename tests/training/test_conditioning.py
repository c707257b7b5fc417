"""Whether a modulator tells tasks apart: the measures, the warnings, the pictures, and the papers' experiments."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import NearestCentroid

from benchmarks.papers import report
from benchmarks.papers.job import JobOptions, run_job
from benchmarks.papers.packs import write_pack
from benchmarks.papers.plan import Job, jobs
from handful_training.evaluation.conditioning import Conditioning, measure_conditioning
from handful_training.evaluation.report import estimate
from handful_training.fitting.collapse import collapses
from handful_training.modulators.base import Support
from handful_training.modulators.distillation import summed_negatives
from handful_training.recipes.config import load_config
from tests.training import tiny
from tests.training.methods import tiny as methods

CAML = "modulator={kind='caml', size=8, embedder='strided', norm='image', centred=true}"


def test_set_accuracy_is_scikit_learns_nearest_centroid_with_one_left_out():
    sets = torch.arange(24) % 3
    encodings = torch.randn(24, 4, generator=torch.Generator().manual_seed(0)) + sets[:, None] / 2
    expected = cross_val_score(NearestCentroid(), encodings, sets, cv=LeaveOneOut()).mean()
    assert 0.4 < expected < 1
    assert Conditioning(encodings, encodings, sets).set_accuracy() == pytest.approx(expected)


def test_batch_norm_hides_what_a_supports_images_share():
    def spread(norm):
        learner = methods.learner("caml", modulator={"norm": norm}).eval()
        task = methods.task(learner)
        colours = (torch.tensor(colour, dtype=torch.uint8) for colour in ([0, 0, 200], [200, 0, 0]))
        tinted = [task._replace(support=task.support // 5 + colour) for colour in colours]
        return measure_conditioning(learner, tinted, [0, 1]).measures()["encoding_spread"]

    assert spread("image") > 3 * spread("support")


def test_summed_negatives_shrink_the_encoding():
    """The sum of all similarities is the squared length of the sum of the prototypes' directions."""
    prototypes = (torch.randn(5, 8, generator=torch.Generator().manual_seed(0)) + 1).requires_grad_()
    optimizer = torch.optim.Adam([prototypes], 0.1)
    for _ in range(100):
        optimizer.zero_grad()
        summed_negatives(prototypes.mean(0), torch.ones(8), prototypes).backward()
        optimizer.step()
    assert torch.nn.functional.normalize(prototypes).mean(0).norm() < 0.1


def test_the_shallow_embedder_dies_without_a_norm_and_not_with_one():
    def alive(norm):
        learner = methods.learner("arml", modulator={"norm": norm})
        embedder, images = learner.modulator.embedder, methods.task(learner).support
        optimizer = torch.optim.Adam(embedder.parameters(), 2e-3)
        for _ in range(10):  # The autoencoder's error is least when there is nothing to rebuild.
            optimizer.zero_grad()
            embedder(images).square().mean().backward()
            optimizer.step()
        return embedder(images).any()

    assert alive("image") and not alive("support")


def test_only_low_measures_are_collapses():
    healthy = {"encoding_spread": 0.5, "gate_spread": 0.1, "node_distance": 1, "gradient_norm": 2}
    assert not list(collapses(healthy | {"gradient_norm/critic": 0.01}))
    for name in ("encoding_spread", "gate_spread", "node_distance", "gradient_norm/critic"):
        assert list(dict(collapses(healthy | {name: 0}))) == [name]


def test_training_warns_once_of_still_gates_and_evaluate_draws_them(tiny_config, tiny_data, tmp_path, handful_train):
    run, pictures = tmp_path / "run", tmp_path / "new" / "pictures"
    changes = [f"--set={each}" for each in (CAML, "train.learning_rate=1e-9", "train.updates_per_epoch=1")]
    fitted = handful_train("fit", tiny_config, "--data", tiny_data, "--out", run, *changes, "--device=cpu")
    assert fitted.status == 0 and fitted.err.count("the gates hardly differ") == 1

    assert handful_train("evaluate", run, "--data", tiny_data, "--tasks=3", "--pictures", pictures).status == 0
    assert sorted(path.name for path in pictures.iterdir()) == ["run-critic.png", "run-encodings.png", "run-gates.png"]
    assert all(np.ptp(Image.open(path).convert("L")) > 200 for path in pictures.iterdir())


def test_every_planned_run_has_a_config():
    assert all(load_config(*job.config).train.seed == job.seed for job in jobs())


def test_the_experiments_run_from_a_pack_to_a_table(tmp_path):
    for seed, name in enumerate(["north", "south", "unseen"]):
        tiny.write_set(tmp_path / "data" / name, classes=6, images=2, seed=seed)
    changes = [
        *("data.size=16", "data.leave_out=['unseen']", "tasks={ways=2, targets=1, validation_targets=1}"),
        *("train={epochs=1, updates_per_epoch=1, tasks_per_update=2, validation_tasks=4}", "backbone.filters=2"),
    ]
    maml, caml = Job("pixels", "maml", 0), Job("pixels", "caml", 0)
    write_pack(load_config(maml.config[0], changes), tmp_path / "data", tmp_path / "32px.npz")
    for job in (maml, caml):
        run_job(job, JobOptions(tmp_path, tmp_path, "cpu", changes, tasks=4))

    first, second = (np.load(tmp_path / f"{job.name}.npz")["accuracy"] for job in (maml, caml))
    lead = estimate((second - first)[:2].mean(0))
    _, table = report.tables(tmp_path)
    assert f"| {lead['mean']:+.1f} ± {lead['interval']:.1f} |" in table.splitlines()[-1]


@pytest.mark.parametrize(("anchor", "runs_away"), [(0, True), (0.1, False)])
def test_the_anchor_stops_a_push_that_all_tasks_share_from_drowning_their_differences(anchor, runs_away):
    torch.manual_seed(0)
    method = methods.OTHER_METHODS["any-shape"]
    learner = methods.learner(method | {"modulator": method["modulator"] | {"anchor": anchor}}).train()
    tasks = torch.randn(7) + 0.1 * torch.randn(4, 4, 7)
    supports, modulator = [Support(inputs, torch.eye(4)) for inputs in tasks], learner.modulator
    optimiser = torch.optim.Adam(modulator.embedder.parameters(), 0.05)
    for _ in range(100):
        with torch.no_grad():
            modulator.after_update(supports)
        optimiser.zero_grad()
        for modulation in map(modulator, supports):
            (modulation.gates["channels"].mean() + modulation.auxiliary_loss).backward()
        optimiser.step()
    assert (modulator.centring.mean.norm() > 3 * modulator.centring.variance.sqrt()) == runs_away
