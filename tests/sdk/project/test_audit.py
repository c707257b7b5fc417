"""Only an answer that a person gave without seeing the model's counts in an audit."""

import numpy as np
import pytest

from handful.project import FORMATS, Project
from handful.project.decisions import Decisions
from handful.project.estimate import estimate, pack_pool, read_audit
from tests import toy
from tests.sdk.project.tools import exported, read_export, write_csv


@pytest.mark.parametrize("format", sorted(FORMATS.keys() - {"classifier"}))
def test_no_export_has_the_models_label_of_a_drawn_image(started, truth, photos, tmp_path, caplog, format):
    answered, *waiting = started.audit(4, seed=0)
    started.label({answered: truth[answered]})
    rows = read_export(exported(started, tmp_path, format), format, photos)
    assert rows.keys() == {row.name for row in started.rows()} == truth.keys() - waiting
    assert all(name in caplog.text for name in waiting)
    started.label({name: truth[name] for name in waiting})
    assert read_export(exported(started, tmp_path, format), format, photos).keys() == truth.keys()


def test_an_imported_label_is_kept_and_is_no_answer(started, truth, toy_model, tmp_path):
    drawn = started.audit(10, seed=0)
    started.label({name: truth[name] for name in drawn[:2]})
    write_csv(path := tmp_path / "labels.csv", [{"image": name, "label": truth[name]} for name in drawn[:6]])
    imported = started.import_labels(path)
    assert (imported.changed, started.status().audit_open, started.estimate().audited) == (drawn[2:6], drawn[6:], 2)
    started.label({name: truth[name] for name in drawn[5:]})  # One of them is a confirmation, with the label in sight.
    with Project(started.folder, model=toy_model) as again:
        assert again.estimate().audited == 6
    started.undo(step=imported.step.id)
    assert started.status().audit_open == drawn[2:5]


def test_a_label_that_is_carried_from_a_copy_is_no_answer(started, truth, photos):
    toy.write(photos / "000.jpg", toy.encode(toy.pixels("blue", 0), "JPEG"))
    drawn = started.audit(18, seed=0)
    assert "000.jpg" in drawn
    (photos / "000.png").unlink()
    started.label({name: truth[name] for name in drawn if name != "000.jpg"})
    assert (started.labels["000.jpg"], started.estimate().audited) == ("blue", 17)


@pytest.mark.parametrize("answered_first", [0, 25])
@pytest.mark.parametrize("imports_errors", [True, False])
def test_the_estimate_holds_whichever_images_an_import_labels_during_the_audit(answered_first, imports_errors):
    random, ids, held, errors = np.random.default_rng(0), np.arange(1000), [], []
    for _ in range(300):
        wrong, drawn = random.random(1000) < 0.3, random.choice(1000, 50, replace=False).tolist()
        decisions = Decisions()
        decisions.apply("audit", {"images": drawn, "pool": pack_pool(ids)})
        imported = ids[(wrong == imports_errors) & (random.random(1000) < 0.5)].tolist()
        for action, images in [("label", drawn[:answered_first]), ("import", imported), ("label", drawn)]:
            decisions.apply(action, {"images": images, "labels": ["a"] * len(images)})
        audits = [read_audit(audit, ids, range(1000)) for audit in decisions.audits]
        answered = np.isin(ids, list(decisions.labels))
        found, true = estimate(audits, answered, wrong.__getitem__), 1 - wrong[~answered].mean()
        held.append(found.low <= true <= found.high)
        errors.append(found.accuracy - true)
    assert np.mean(held) > 0.92 and abs(np.mean(errors)) < 0.012
