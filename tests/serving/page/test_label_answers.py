"""The model's "none of these", the classes' digits, and what an import says."""

import pytest
from playwright.sync_api import expect

from handful.project import FORMATS, Project
from tests import toy
from tests.serving.page.exports import csv_labels
from tests.serving.page.screen import FIRST_LABELS, colour_of, opened

TALL = {"viewport": {"width": 1400, "height": 1600}}
SUSPECTS = "Suspects"


def test_the_models_none_of_these_is_shown_exported_accepted_and_corrected(visit, begun, photos):
    strangers = [f"yellow-{seed}.png" for seed in range(3)]
    for seed, name in enumerate(strangers):
        toy.write(photos / name, toy.png("yellow", seed))
    screen = opened(visit, begun, **TALL)
    assert {screen.labels()[name] for name in strangers} == {("model", "")}
    screen.go("All images")
    assert sorted(screen.groups()["None of these"]) == strangers
    assert csv_labels(screen.download("Export", "CSV")) == screen.labels()

    screen.go("None of these")
    screen.point_at(strangers[0])
    screen.press("0")
    screen.settle()
    groups = {title: sorted(names) for title, names in screen.groups().items()}
    assert groups == {"Labelled by the model, least sure first": strangers[1:], "Labelled by you": strangers[:1]}
    screen.point_at(strangers[1])
    screen.press("x")
    screen.enter()
    screen.label(strangers[2], "red")
    assert begun.script.labels == FIRST_LABELS | dict(zip(strangers, [None, None, "red"], strict=True))


@pytest.mark.parametrize("place", ["Suggested", "All images"])
def test_with_one_class_the_suspects_come_first_and_stay_out_of_it(visit, serve, place):
    served = serve()
    served.script.label({f"red-{seed}.png": "red" for seed in range(3)})
    served.script.add_class("no examples yet")
    unknown = {row.name: row.unknown for row in served.script.rows() if row.source == "model"}
    screen = opened(visit, served, **TALL)
    screen.go(place)

    figures, (title, suspects) = screen.figures(), next(iter(screen.groups().items()))
    assert figures == {name: round(100 * (1 - unknown[name])) for name in figures}
    assert {colour_of(name) for name in figures} == set(toy.CLASSES)
    ranked = sorted((name for name in figures if colour_of(name) != "red"), key=unknown.get, reverse=True)
    assert (title, suspects) == (SUSPECTS, ranked)
    assert list(figures.values()) == sorted(figures.values())
    screen.enter()
    assert {name: served.script.labels[name] for name in figures} == dict.fromkeys(figures, "red") | dict.fromkeys(
        ranked
    )


@pytest.mark.parametrize("replaced", [["red-0.png"], ["red-0.png", "green-0.png"], list(FIRST_LABELS)])
def test_the_page_equals_the_export_when_a_new_card_replaces_the_examples(visit, begun, photos, replaced):
    for name in replaced:
        toy.write(photos / name, toy.png(colour_of(name), 99))
    screen = opened(visit, begun, **TALL)
    screen.go("All images")
    assert all(screen.labels()[name] == ("model", colour_of(name)) for name in replaced)
    assert csv_labels(screen.download("Export", "CSV")) == screen.labels() and SUSPECTS not in screen.groups()


def test_naming_a_new_class_withdraws_the_screenfuls_none_of_these(visit, serve):
    served = serve()
    served.script.label({f"red-{seed}.png": "red" for seed in range(3)})
    screen = opened(visit, served)
    first, *others = screen.groups()[SUSPECTS]
    screen.label(first, colour_of(first))
    assert {screen.labels()[name] for name in others} == {("", "")}


def test_digits_stay_whichever_step_is_undone(visit, serve):
    served = serve()
    for name in ("blue-0.png", "green-0.png", "red-0.png", "blue-1.png"):
        served.script.label({name: colour_of(name)})
    screen = opened(visit, served)
    digits = screen.digits()
    for words, gone in (("as 'blue'", ()), ("as 'green'", ("green",))):
        screen.button("History").click()
        screen.button(words).last.click()
        screen.saved()
        screen.page.reload()
        screen.saved()
        assert screen.digits() == {label: digit for label, digit in digits.items() if label not in gone}
    name = screen.cards()[0]["name"]
    screen.press("2", "3")
    screen.saved()
    assert served.script.labels == {"red-0.png": "red", "blue-1.png": "blue", name: "red"}


@pytest.mark.parametrize("format", ["csv", "label-studio", "classifier"])
def test_an_export_can_be_uploaded_and_only_a_change_has_an_undo(visit, begun, photos, toy_model, tmp_path, format):
    labels, path = FIRST_LABELS | {"red-5.png": "red"}, tmp_path / f"my labels{FORMATS[format].upper()}"
    with Project(tmp_path / "other.project", photos, toy_model) as other:
        other.label(labels)
        other.export(path, format)
    screen = opened(visit, begun)

    def upload(answer):
        screen.button("Import").click()
        screen.choose("Choose a file", path)
        expect(screen.problems).to_contain_text(answer)
        screen.saved()
        assert begun.script.labels == labels

    upload("Imported 1 label")
    upload("No label changed")
    expect(screen.button("Take back")).to_have_count(0)
    expect(screen.button("Undo")).to_be_disabled()
    screen.press("z")
    screen.saved()
    assert (begun.script.labels, screen.problems.text_content()) == (labels, "")


def test_an_import_can_be_taken_back_from_its_notice(visit, begun, tmp_path):
    toy.write(tmp_path / "sorted" / "fox" / "copy.png", toy.png("red", 5))
    screen = opened(visit, begun)
    screen.button("Import").click()
    screen.type(str(tmp_path / "sorted"))
    expect(screen.page.locator("[data-class=fox]")).to_be_visible()
    screen.button("Take back").click()
    screen.saved()
    assert begun.script.labels == FIRST_LABELS


def test_a_problem_goes_when_the_person_works_on(visit, begun, tmp_path):
    screen = opened(visit, begun)
    screen.button("Import").click()
    screen.type(str(tmp_path / "nowhere"))
    expect(screen.problems).to_contain_text("does not exist")
    screen.enter()
    expect(screen.problems).to_be_empty()
