"""What the playground keeps: images, their names and the classes' digits."""

import shutil

import pytest
from playwright.sync_api import expect

from tests import toy
from tests.serving.page.exports import table
from tests.serving.page.playing import add, agreed, by_model, give

# As the release before names and digits were stored left it: two loose files of one name, and a class removed.
STORE_OLD_WORK = """async (bytes) => {
    const opening = indexedDB.open(`handful ${location.pathname}`);
    await new Promise((resolve) => (opening.onsuccess = resolve));
    const transaction = opening.result.transaction(["state", "files"], "readwrite");
    const pictures = [
        { key: "a", path: "examples/red/1.png", inPile: false, classId: 2 },
        { key: "b", path: "1.png", inPile: true, classId: 1 },
        { key: "c", path: "1.png", inPile: true },
    ];
    const work = { classes: [{ id: 1, name: "blue" }, { id: 2, name: "red" }], pictures, nextId: 3 };
    const steps = [{ work: { classes: [], pictures: [] }, stamp: "start" }, { work, words: "Added", stamp: "x" }];
    transaction.objectStore("state").put(steps, "steps");
    pictures.forEach(({ key }, at) => transaction.objectStore("files").put(new Blob([new Uint8Array(bytes[at])]), key));
    await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""


def test_with_one_class_the_suspects_come_first_and_stay_out_of_it(playground, toy_model, toy_task):
    for colour in ("blue", "green"):
        shutil.rmtree(toy_task.support / colour)
    unknown = {row.name: row.unknown for row in toy_model.adapt_and_predict(toy_task.support, toy_task.target)}
    ranked = sorted(unknown, key=unknown.get, reverse=True)
    suspects, good = [name for name in ranked if "red" not in name], [name for name in ranked if "red" in name]
    playground.page.set_viewport_size({"width": 1200, "height": 1000})
    give(playground, toy_task)

    assert list(playground.groups().items()) == [("Suspects", suspects), ("red", good)]
    assert playground.figures() == {name: round(100 * (1 - share)) for name, share in unknown.items()}
    rows = table(playground.download("Download CSV"))
    given = {name: unknown[name] if name in suspects else 1 - unknown[name] for name in unknown}
    assert {row["name"]: float(row["confidence"]) for row in rows} == pytest.approx(given, abs=1e-3)
    labels = dict.fromkeys(suspects, "") | dict.fromkeys(good, "red")
    assert agreed(playground) == by_model(labels)
    playground.enter()
    assert agreed(playground) == {name: ("person", label) for name, label in labels.items()}


def test_an_example_that_loses_its_label_joins_the_pile(playground, toy_task):
    give(playground, toy_task)
    playground.go("red")
    example = playground.groups()["Labelled by you"][0]
    playground.point_at(example)
    playground.press("u")
    playground.go("All images")
    assert agreed(playground) == by_model(toy_task.truth | {example: "red"})

    playground.point_at("red-4.png")
    playground.press("0")
    playground.button("Clear the pile").click()
    playground.go("None of these")
    assert playground.labels() == {"red-4.png": ("person", "")}


def test_a_name_never_changes(playground, toy_task, tmp_path):
    give(playground, toy_task)
    for count, colour in enumerate(toy.CLASSES, start=7):
        add(playground, toy.write(tmp_path / colour / "1.png", toy.png(colour, 70)), cards=count)
    playground.point_at("1.png")
    playground.press("d")
    rest = by_model(toy_task.truth | {"1 (2).png": "green", "1 (3).png": "red"})
    assert agreed(playground) == rest
    add(playground, tmp_path / "blue", cards=9)
    playground.page.reload()
    assert agreed(playground) == rest | by_model({"blue/1.png": "blue"})


def test_files_may_be_renamed_changed_or_deleted_once_they_are_added(playground, toy_task):
    give(playground, toy_task)
    (toy_task.target / "blue-0.png").rename(toy_task.target / "other.png")
    toy.write(toy_task.target / "green-2.png", toy.png("red", 9, (50, 50)))
    shutil.rmtree(toy_task.support)
    for reloads in (False, True):
        if reloads:
            playground.page.reload()
        playground.label("red-4.png", "red")
        assert agreed(playground) == by_model(toy_task.truth) | {"red-4.png": ("person", "red")}
        expect(playground.problems).to_be_empty()


def test_a_class_keeps_its_digit(playground, toy_task):
    give(playground, toy_task)
    playground.edit_class("blue", "Remove")
    playground.page.reload()
    playground.settle()
    assert playground.digits() == {"green": "2", "red": "3"}
    playground.point_at("green-2.png")
    playground.press("1", "3")
    assert agreed(playground)["green-2.png"] == ("person", "red")
    playground.label("red-4.png", "fox")
    playground.edit_class("green", "Rename", "lime")
    assert playground.digits() == {"lime": "2", "red": "3", "fox": "1"}


def test_work_that_the_last_release_stored_opens_as_it_was(playground):
    images = [list(toy.png(colour, seed)) for seed, colour in enumerate(["red", "blue", "red"])]
    playground.page.evaluate(STORE_OLD_WORK, images)
    playground.page.reload()
    assert agreed(playground) == {"1.png": ("person", "blue"), "1 (2).png": ("model", "red")}
    assert playground.digits() == {"blue": "1", "red": "2"}
    playground.point_at("1.png")
    playground.press("d")
    assert agreed(playground).keys() == {"1 (2).png"}


def test_a_notice_goes_when_the_person_works_on(playground, toy_task):
    toy.write(toy_task.target / "film.mp4", b"\0\0\0\x18ftypmp42")
    give(playground, toy_task)
    expect(playground.problems).to_contain_text("film.mp4")
    playground.press("1")
    assert playground.problems.text_content() == ""
