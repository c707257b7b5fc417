"""A project that begins from names, and its search."""

import pytest

from handful import ModelError, Project, TaskError, Text
from handful.encoders import text
from tests import toy
from tests.clothes import FOLDER, NAMES, TRUTH, accuracy, accurate, pile


@pytest.fixture
def clothes(tmp_path):
    pile()  # Its features are then in the memory cache.
    with Project(tmp_path / "project", FOLDER / "target", accurate()) as project:
        yield project


def test_names_alone_give_proposals_results_and_a_classifier(clothes):
    clothes.add_class("dress", text="dress")
    assert (len(clothes.suggest(5)), clothes.status().taught) == (5, [])  # One name tells nothing apart.
    for name in NAMES[1:]:
        clothes.add_class(name, text=Text(name))
    proposals = clothes.proposals(clothes.suggest(10))
    assert sum(each.label == TRUTH[each.name] for each in proposals) >= 8
    assert (clothes.labels, clothes.status().taught, clothes.doubtful()) == ({}, NAMES, [])
    assert accuracy(clothes.result()) > 0.9
    assert clothes.classifier().predict(pile(), transductive=False).labels == clothes.result().labels

    clothes.label({name: TRUTH[name] for name in clothes.audit(3, seed=0)})
    assert (clothes.estimate().audited, accuracy(clothes.result()) > 0.9) == (3, True)
    assert clothes.classifier().classes == NAMES


def test_words_follow_their_class_and_can_be_undone(clothes):
    step = clothes.describe({"hat": "hat", "cap": "a cap", "shoes": "shoes"})
    assert step.summary == "described 'hat', 'cap', 'shoes' in words"
    assert clothes.add_class("hat", text="hat") is clothes.add_class("hat") is None
    clothes.merge_classes("cap", "hat")
    clothes.rename_class("hat", "headwear")
    clothes.describe({"shoes": None})
    assert (clothes.classes, clothes.words) == (["headwear", "shoes"], {"headwear": ["hat", "a cap"]})
    clothes.remove_class("headwear")
    assert clothes.words == {}
    for _ in range(4):
        clothes.undo()
    assert clothes.words == {"hat": ["hat"], "cap": ["a cap"], "shoes": ["shoes"]}


def test_words_that_cannot_be_used_change_nothing(clothes, monkeypatch):
    clothes.add_class("hat", text="hat")
    for words, cause in {
        "": "empty",
        "word " * 70: "too long",
        "Hat": "repeated in the classes 'hat' and 'cap'",
    }.items():
        with pytest.raises(TaskError, match=cause):
            clothes.describe({"shoes": "shoes", "cap": words})

    def offline(*_):
        raise ModelError("cannot download")

    monkeypatch.setattr(text, "loaded_tower", offline)
    with pytest.raises(ModelError, match="cannot download"):
        clothes.add_class("cap", text="words that are in no cache")
    assert (clothes.classes, len(clothes.history())) == (["hat"], 1)


def test_a_project_is_searched_as_its_features_are(clothes):
    for query, same in ((Text("hat"), Text("hat")), ("03.jpg", pile()["03.jpg"])):
        expected = accurate().search(same, pile(), count=4)
        assert clothes.search(query, count=4) == [(name, pytest.approx(score, abs=1e-3)) for name, score in expected]


def test_a_model_without_words_searches_by_example_and_says_which_has_them(tmp_path, toy_model, toy_task):
    with Project(tmp_path / "project", toy_task.target, toy_model) as project:
        (toy_task.target / "red-5.png").unlink()
        project.refresh()
        names = [name for name, _ in project.search(toy.png("red"))]
        assert (names[0], len(names)) == ("red-4.png", 5)
        for use in (lambda: project.add_class("red", text="red"), lambda: project.search(Text("red"))):
            with pytest.raises(TaskError, match=r"the model default reads no words: .* accurate"):
                use()
        assert project.classes == []
