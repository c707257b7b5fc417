import math
import shutil

import numpy as np
import pytest

from handful import TaskError
from handful.project import Project, snapshot
from handful.project.estimate import Audit, estimate
from tests import toy
from tests.sdk.project.tools import contents, write_photos


def test_suggestions_start_from_nothing_and_record_nothing(project, truth):
    before = contents(project.folder)
    names = project.suggest(3)
    assert {truth[name] for name in names} == set(toy.CLASSES)
    assert (project.suggest(3), project.suggest(0), contents(project.folder)) == (names, [], before)
    assert sorted(project.suggest(99, skip=names)) == sorted(truth.keys() - names)
    with pytest.raises(TaskError, match="whole number"):
        project.suggest(-1)


def test_no_class_one_class_and_no_image_left(project, truth):
    project.label({"002.png": None})
    with pytest.raises(TaskError, match="label at least one"):
        project.result()
    assert (len(project.suggest(5)), project.estimate().audited, project.doubtful()) == (5, 0, [])
    project.label({"000.png": "blue"})
    result = project.result()
    assert all(row.unknown > 0.9 and row.label is None for row in result if truth[row.name] == "red")
    assert np.median([row.unknown for row in result if truth[row.name] == "blue"]) < 0.5
    project.undo(), project.undo(), project.label(dict.fromkeys(list(truth)[:12:3], "blue"))
    for row in project.result():
        assert row.label == (None if row.unknown > 0.5 else "blue")
        assert row.confidence == pytest.approx(max(row.unknown, 1 - row.unknown))
        assert truth[row.name] == "blue" or row.label is None
    assert "blue" in project.result().labels and len(project.suggest(5)) == 5
    project.label(truth)
    assert (len(project.result()), project.suggest(5), project.audit(5), project.estimate().audited) == (0, [], [], 0)


def test_a_rare_class_is_found_after_the_others_are_named(tmp_path, toy_model):
    truth = write_photos(tmp_path / "photos", each=130)
    for number in range(4):
        toy.write(tmp_path / f"photos/rare{number}.png", toy.png("black", number))
    with Project(tmp_path / "p", tmp_path / "photos", toy_model) as project:
        project.label(dict(list(truth.items())[:30]))
        assert any(name.startswith("rare") for name in project.suggest(10))


def test_near_duplicates_are_asked_about_once(tmp_path, toy_model):
    random = np.random.default_rng(0)
    for scene in range(12):
        for shot in range(5):
            pixels = toy.pixels(toy.CLASSES[scene % 3], scene) + random.integers(-3, 4, (30, 40, 3))
            toy.write(tmp_path / f"photos/{scene}/{shot}.png", toy.encode(pixels.clip(0, 255).astype(np.uint8)))
    with Project(tmp_path / "p", tmp_path / "photos", toy_model) as project:
        for _ in range(3):
            project.label({name: toy.CLASSES[int(name.split("/")[0]) % 3] for name in project.suggest(4)})
        assert len({name.split("/")[0] for name in project.labels}) == 12


def test_proposals_give_their_reasons(started, truth):
    for proposal in started.proposals(["000.png", *started.suggest(5)]):
        assert proposal.label == truth[proposal.name] == started.labels[proposal.nearest[0]]
        assert proposal.name not in proposal.nearest


@pytest.mark.parametrize("most_examples", [2000, 9])
def test_a_wrong_label_is_doubted_until_it_is_confirmed(project, truth, monkeypatch, most_examples):
    monkeypatch.setattr(snapshot, "MOST_EXAMPLES", most_examples)
    project.label(truth | {"000.png": "red"})
    assert [(doubt.name, doubt.label) for doubt in project.doubtful()] == [("000.png", "blue")]
    project.label({"000.png": "red"})
    assert project.doubtful() == []


def test_an_audit_is_kept_and_cannot_be_drawn_again(started, truth, toy_model):
    assert math.isnan(started.estimate().accuracy)
    drawn = started.audit(10, seed=0)
    assert len(set(drawn)) == 10 and set(drawn).isdisjoint([*started.labels, *started.suggest(8)])
    with Project(started.folder, model=toy_model) as again:
        assert again.audit(12, seed=1)[:10] == drawn
        again.label({name: truth[name] for name in drawn[:8]} | dict.fromkeys(drawn[8:]))
    found = started.estimate()
    assert (found.audited, found.accuracy) == (10, pytest.approx(0.8))
    assert 0 < found.low < 0.8 < found.high <= 1


def test_images_that_came_after_the_audit_are_not_vouched_for(started, truth, photos):
    started.label({name: truth[name] for name in started.audit(8, seed=0)})
    assert started.estimate().accuracy == 1
    shutil.copytree(photos / "more", photos / "later")
    started.refresh()
    assert started.estimate().audited == 0


@pytest.mark.parametrize("afterwards", ["nothing", "hard picks", "easy picks", "hard ones passed over"])
def test_the_interval_holds_whatever_is_labelled_after_the_audit(afterwards):
    random, held, errors = np.random.default_rng(0), [], []
    for _ in range(300):
        wrong, answered = random.random(1000) < 0.2, np.zeros(1000, bool)
        drawn = random.choice(1000, 50, replace=False)
        answered[drawn] = ~wrong[drawn] if afterwards == "hard ones passed over" else True
        if afterwards.endswith("picks"):
            answered |= (wrong == (afterwards == "hard picks")) & (random.random(1000) < 0.4)
        found = estimate([Audit(drawn, np.ones(1000, bool))], answered, wrong.__getitem__)
        true = 1 - wrong[~answered].mean()
        held.append(found.low <= true <= found.high)
        errors.append(found.accuracy - true)
    assert np.mean(held) > 0.92
    assert afterwards == "hard ones passed over" or abs(np.mean(errors)) < 0.012
