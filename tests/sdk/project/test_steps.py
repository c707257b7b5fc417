import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from handful import LimitError, TaskError
from handful.project import FORMATS, Project
from tests.sdk.project.tools import read_export


def test_a_call_is_one_step_and_undo_goes_back_past_a_reopening(project, toy_model):
    project.label({"000.png": "blue", "001.png": None})
    project.label({"000.png": 7, "002.png": np.int64(7)})
    project.close()
    with Project(project.folder, model=toy_model) as again:
        assert again.labels == {"000.png": 7, "001.png": None, "002.png": 7}
        assert again.undo().summary == "labelled 2 images as 7"
        assert (again.labels, again.classes) == ({"000.png": "blue", "001.png": None}, ["blue"])
        again.undo()
        assert (again.labels, again.undo()) == ({}, None)
        assert [(step.action, step.undone) for step in again.history()] == [("undo", False)] * 2 + [("label", True)] * 2


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"002.png": "red", "nope.png": "red"}, "no image 'nope.png'"),
        ({"../photos/002.png": "red"}, "no image"),
        ({"002.png": "red", "004.png": " "}, "004.png is empty"),
        ({"002.png": 1.5}, "text or an integer"),
        ({"002.png": float("nan")}, "missing"),
        ({"002.png": "1"}, "read the same"),
        (["002.png"], "name: label"),
    ],
)
def test_a_bad_step_records_nothing(project, labels, message):
    project.label({"000.png": 1})
    revision = project.revision
    with pytest.raises(TaskError, match=message):
        project.label(labels)
    assert (project.labels, project.classes, project.revision) == ({"000.png": 1}, [1], revision)


def test_spellings_that_nobody_can_tell_apart_are_one_class(project):
    project.label({"000.png": "grey wren", "001.png": "grey\u00a0wren "})
    assert project.status().counts == {"grey wren": 2}


def test_class_changes_name_their_fault(started):
    with pytest.raises(TaskError, match="merge 'blue' into it"):
        started.rename_class("blue", "red")
    with pytest.raises(TaskError, match="no class 'pink'"):
        started.merge_classes("blue", "pink")
    with pytest.raises(LimitError, match="HANDFUL_MAX_CLASSES"):
        for number in range(0, 600, 24):
            started.label({name: number + place for place, name in enumerate(started.names)})


def test_two_authors_see_each_other_and_undo_only_their_own(project, toy_model):
    with Project(project.folder, model=toy_model) as other:
        project.label({"000.png": "blue", "001.png": "blue"}, author="tab")
        revision = other.revision
        other.label({"001.png": "green", "002.png": "blue"})
        assert project.revision > revision
        project.undo(author="tab")
        assert other.labels == {"001.png": "green", "002.png": "blue"}
        assert project.undo(author="tab") is None

        project.rename_class("blue", "navy", author="tab")
        later = other.label({"004.png": "navy"})
        with pytest.raises(TaskError, match=f"step {later.id} by python"):
            project.undo(author="tab")
        project.undo(author="tab", step=later.id)
        project.undo(author="tab")
        assert other.labels == {"001.png": "green", "002.png": "blue"}


def test_undoing_an_early_step_keeps_the_order_of_the_classes(project, toy_model):
    first = project.label({"000.png": "blue"})
    project.label({"001.png": "green", "more/003.png": "blue"})
    project.undo(step=first.id)
    with Project(project.folder, model=toy_model) as again:
        assert project.classes == again.classes == ["blue", "green"]


def test_threads_lose_no_step(project, truth):
    def work(name):
        project.label({name: truth[name]})
        assert name not in project.suggest(3) + project.result().names

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, truth))
    assert (project.labels, len(project.history())) == (truth, len(truth))


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_steps_agrees_with_a_stack_of_dicts_and_with_every_export(tmp_path, photos, toy_model, seed):
    chance, project = random.Random(seed), Project(tmp_path / "p", photos, toy_model)
    states = [({}, [])]
    for turn in range(60):
        labels, classes = dict(states[-1][0]), list(states[-1][1])
        action = chance.choice(
            ["label"] * 4 + ["unlabel", "add", "rename", "merge", "remove", "undo", "undo", "reload"]
        )
        new = chance.choice([f"class {turn}", turn])
        old, other = chance.sample(classes, 2) if len(classes) > 1 else (None, None)
        step = None
        if action == "label":
            given = {name: chance.choice([*classes, new, None]) for name in chance.sample(project.names, 3)}
            step, labels, classes = project.label(given), labels | given, classes + [new] * (new in given.values())
        elif action == "unlabel" and labels:
            del labels[name := chance.choice(sorted(labels))]
            step = project.unlabel([name])
        elif action == "add":
            step, classes = project.add_class(new), [*classes, new]
        elif action == "rename" and old is not None:
            step, classes[classes.index(old)] = project.rename_class(old, new), new
            labels = {name: new if label == old else label for name, label in labels.items()}
        elif action == "merge" and old is not None:
            step, classes = project.merge_classes(old, other), [label for label in classes if label != old]
            labels = {name: other if label == old else label for name, label in labels.items()}
        elif action == "remove" and old is not None:
            step, classes = project.remove_class(old), [label for label in classes if label != old]
            labels = {name: label for name, label in labels.items() if label != old}
        elif action == "undo" and project.undo():
            states.pop()
        elif action == "reload":
            project.close()
            project = Project(tmp_path / "p", model=toy_model)
        states += [(labels, classes)] * bool(step)
        assert (project.labels, project.classes) == states[-1]

        if turn % 30 == 29:
            expected = {
                name: (label if label is None else str(label), "person") for name, label in project.labels.items()
            }
            expected |= {row.name: (None if row.label is None else str(row.label), "model") for row in project.result()}
            assert sorted(expected) == sorted(project.names)
            for format in FORMATS.keys() - {"classifier"}:
                project.export(path := tmp_path / f"{turn}-{format}", format)
                assert read_export(path, format, photos) == expected
    project.close()
