"""The playground's CSV comes back as it went, in a project and as a support."""

import csv
import shutil

import pytest

from handful.project import Project
from tests import toy
from tests.sdk.project.tools import read_csv, write_csv
from tests.serving.page.playing import give

PERSONS = {"blue-0.png": "007", "green-2.png": '=猫 "a"', "red-4.png": None}


@pytest.fixture
def saved(playground, toy_task):
    give(playground, toy_task)
    playground.edit_class("blue", "Rename", "007")
    playground.label("blue-0.png", "007")
    playground.label("green-2.png", PERSONS["green-2.png"])
    playground.point_at("red-4.png")
    playground.press("0")
    playground.settle()
    return shutil.copyfile(playground.download("Download CSV"), toy_task.target.parent / "labels.csv")


def test_it_is_read_back_untouched_retyped_corrected_and_after_a_swap(saved, toy_task, toy_model, tmp_path):
    def check(expected):
        with Project(tmp_path / "project", toy_task.target, toy_model) as project:
            assert project.import_labels(saved).warnings == []
            assert project.labels == expected
        shutil.rmtree(tmp_path / "project")
        classifier = toy_model.adapt(saved)
        examples = classifier.examples | {None: classifier.none_of_these}
        assert sorted(map(len, examples.values())) == sorted(map([*expected.values()].count, {*expected.values()}))
        answers = classifier.predict([toy_task.target / name for name in expected])
        assert [None if row.unknown > 0.5 else row.label for row in answers] == list(expected.values())

    check(PERSONS)

    rows = [row | {"label": row["label"].replace("007", "7")} for row in read_csv(saved)]
    write_csv(saved, rows, delimiter=";", quoting=csv.QUOTE_ALL)
    check(PERSONS)

    write_csv(saved, [row | {"label": "red"} if row["name"] == "blue-1.png" else row for row in rows])
    check(PERSONS | {"blue-1.png": "red"})

    one, other = (toy_task.target / name for name in ("blue-0.png", "green-2.png"))
    contents = one.read_bytes(), other.read_bytes()
    toy.write(one, contents[1]), toy.write(other, contents[0])
    check(PERSONS | {"blue-1.png": "red", one.name: PERSONS[other.name], other.name: PERSONS[one.name]})


def test_none_of_these_teaches_the_model_as_it_does_in_a_support(playground, toy_task, toy_model):
    give(playground, toy_task)
    playground.point_at("red-4.png")
    playground.press("0")
    playground.settle()
    rows = [row for row in read_csv(playground.download("Download CSV")) if row["source"] == "model"]
    support = {colour: toy_task.support / colour for colour in toy.CLASSES}
    classifier = toy_model.adapt(support | {"_none_of_these": [toy_task.target / "red-4.png"]})
    expected = classifier.predict([toy_task.target / row["name"] for row in rows]).unknown
    assert [float(row["unknown"]) for row in rows] == pytest.approx(expected, abs=1e-3)
