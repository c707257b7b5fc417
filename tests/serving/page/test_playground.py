"""The playground, in a real Chromium."""

import base64
import codecs
import shutil

import pytest
from playwright.sync_api import expect

from handful_serving.pages import EXAMPLE
from tests import toy
from tests.serving.forms import fault
from tests.serving.page.exports import csv_labels
from tests.serving.page.playing import agreed, by_model, give
from tests.serving.page.screen import HOSTILE, PHONE

PASTE = """(encoded) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "image.png", { type: "image/png" }));
    document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_dropped_folders_are_read_and_labelled_as_by_the_command(playground, toy_model, toy_task):
    for clutter in ("README", "red/.DS_Store", "red/notes.txt", "red/._1.png"):
        toy.write(toy_task.support / clutter, b"clutter")
    for stray in ("loose.png", "@eaDir/0.png", "red/@eaDir/0.png", "_unsure/0.png"):
        toy.write(toy_task.support / stray, toy.png("black"))
    toy.write(toy_task.support / "blue" / "no-ending", toy.png("blue", 8))
    toy.write(toy_task.support / "red" / "wrong.png", toy.png("green", 7))
    toy.write(toy_task.target / "deep" / "stranger.png", toy.png("yellow", 7))
    toy.write(toy_task.target / "broken.png", b"junk")
    for step in range(40):  # From blue to green: the pile moves the border between them.
        blend = (1 - step / 60) * toy.pixels("blue", 3) + step / 60 * toy.pixels("green", 3)
        toy.write(toy_task.target / f"blend-{step:02}.png", toy.encode(blend.astype("uint8")))
    result = toy_model.adapt_and_predict(toy_task.support, toy_task.target, on_error="skip")
    known = sorted((row for row in result if not row.error and row.unknown <= 0.5), key=lambda row: row.confidence)

    playground.drop("[data-zone=examples]", toy_task.support)
    expect(playground.problems).to_contain_text("loose.png")
    playground.drop("[data-zone=pile]", toy_task.target)
    expect(playground.page.locator(".card")).to_have_count(48)
    labels = agreed(playground)

    expected = {label: [row.name for row in known if row.label == label] for label in result.classes}
    assert playground.groups() == expected | {"None of these": ["deep/stranger.png"], "No label yet": ["broken.png"]}
    assert labels["deep/stranger.png"] == ("model", "")
    marked = playground.page.locator(".card:has(.note)").evaluate_all("(all) => all.map((card) => card.dataset.name)")
    assert sorted(marked) == [row.name for row in known if row.label != row.label_before_critic] != []
    playground.go("blue")
    assert len(playground.groups()["Labelled by you"]) == 4
    playground.go("Second look")
    assert list(playground.labels()) == ["support/red/wrong.png"]


def test_no_change_to_labels_or_classes_loses_a_row_or_parts_the_screen_from_the_csv(playground, toy_task):
    give(playground, toy_task)
    assert agreed(playground) == by_model(toy_task.truth)

    playground.point_at("blue-0.png")
    playground.press("l", "r")
    assert playground.labels()["blue-0.png"] == ("model", "blue")  # Only Enter commits.
    playground.press("Enter")
    assert agreed(playground)["blue-0.png"] == ("person", "red")
    playground.label("blue-0.png", "green")
    playground.label("green-2.png", "green")
    playground.point_at("red-4.png")
    playground.press("0")
    labels = agreed(playground)
    assert [labels[name] for name in ("blue-0.png", "red-4.png")] == [("person", "green"), ("person", "")]
    assert labels["red-5.png"] == ("model", "")  # It is most like the example of no class.
    playground.press("z")

    playground.edit_class("red", "Rename", "rouge")
    assert agreed(playground)["red-5.png"] == ("model", "rouge")
    playground.edit_class("green", "Remove")
    labels = agreed(playground)
    examples = {f"support/green/{path.name}" for path in (toy_task.support / "green").iterdir()}
    assert (labels.keys(), labels["blue-0.png"]) == (toy_task.truth.keys() | examples, ("model", "blue"))
    playground.press("z")
    playground.edit_class("green", "Merge", "blue")
    assert agreed(playground)["green-2.png"] == ("person", "blue")

    other = toy.write(toy_task.target.parent / "other" / "new.png", toy.png("red", 77))
    playground.button("Clear the pile").click()
    playground.choose("Choose images", [other])
    expect(playground.page.locator(".card")).to_have_count(1)
    assert agreed(playground) == {"new.png": ("model", "rouge")}


def test_work_survives_back_and_a_reload_and_shows_in_a_second_tab(playground, visit, server, toy_task):
    give(playground, toy_task)
    playground.label("blue-0.png", "red")
    before = agreed(playground)
    playground.page.get_by_role("link", name="API").click()
    expect(playground.page.get_by_text("Label the targets from the support")).to_be_visible()
    for leave in (playground.page.go_back, playground.page.reload):
        leave()
        assert agreed(playground) == before
        assert playground.is_drawn(playground.card("blue-0.png").locator("img")) == [40, 30]

    second = visit(f"{server.url}/playground", beside=playground)
    second.settle()
    second.press("z")
    expect(playground.page.locator(".tag.person")).to_have_count(0)
    second.button("Start over").click()
    second.page.get_by_role("dialog").get_by_role("button", name="Start over").click()
    expect(playground.page.locator(".card, [data-class]")).to_have_count(0)


def test_removing_is_one_step_and_the_last_label_ends_well(playground, toy_task):
    give(playground, toy_task)
    playground.button("Remove").dblclick()
    assert len(agreed(playground)) == 5
    playground.press("z")
    assert agreed(playground) == by_model(toy_task.truth)
    playground.page.set_viewport_size({"width": 1200, "height": 1200})
    playground.button("Accept 6").click()
    expect(playground.page.get_by_text("All done")).to_be_visible()
    assert agreed(playground) == {name: ("person", label) for name, label in toy_task.truth.items()}
    expect(playground.problems).to_be_empty()


def test_files_keep_their_paths_and_their_pictures_and_names_stay_text(playground, toy_task, tmp_path):
    formula = '=1+1, "größe"'
    shutil.move(toy_task.support / "blue", toy_task.support / HOSTILE)
    shutil.move(toy_task.support / "green", toy_task.support / formula)
    toy.write(tmp_path / "a" / "1.png", toy.png("blue", 7))
    toy.write(tmp_path / "b" / "1.png", toy.png("green", 7))
    toy.write(tmp_path / "b" / f"{HOSTILE}.tif", toy.encode(toy.pixels("red", 7, (60, 20)), "TIFF"))
    playground.choose("Choose class folders", toy_task.support)
    expect(playground.page.locator("[data-class]")).to_have_count(3)
    for folder, count in (("a", 1), ("b", 3)):
        playground.drop(".stage", tmp_path / folder)
        expect(playground.page.locator(".card")).to_have_count(count)
    playground.settle()

    path = playground.download("Download CSV")
    assert csv_labels(path) == by_model({"1.png": HOSTILE, "b/1.png": f"'{formula}", f"b/{HOSTILE}.tif": "red"})
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    assert playground.is_drawn(playground.card(f"b/{HOSTILE}.tif").locator("img")) == [60, 20]
    assert playground.page.locator("img[src=x]").count() == 0


def test_a_long_list_stays_open_and_the_cards_are_near_by_keyboard(playground, toy_task):
    for seed in range(60):
        toy.write(toy_task.target / f"more-{seed}.png", toy.png("blue", 100 + seed))
    give(playground, toy_task)
    playground.button("Show more (14 left)").click()
    expect(playground.page.locator(".card")).to_have_count(66)
    playground.saved()
    playground.press("1")
    playground.settle()
    assert [card["source"] for card in playground.cards()].count("person") == 1
    assert len(playground.cards()) == 66
    playground.page.reload()
    expect(playground.page.locator(".card").first).to_be_focused()


def test_a_paste_joins_the_open_class_or_else_the_pile(playground):
    def paste(colour, seed, cards):
        playground.page.evaluate(PASTE, base64.b64encode(toy.png(colour, seed)).decode())
        expect(playground.page.locator(".card")).to_have_count(cards)

    for number, colour in enumerate(["red", "red", "blue"], start=1):
        paste(colour, number, cards=number)
    playground.label("image.png", "red")
    playground.button("Add a class").click()
    playground.type("blue")
    playground.go("blue")
    paste("blue", 9, cards=1)
    playground.go("All images")
    expected = {"image.png": ("person", "red"), **by_model({"image (2).png": "red", "image (3).png": "blue"})}
    assert agreed(playground) == expected


def test_photos_past_the_servers_limit_are_shrunk_once_the_key_is_given(visit, strict_server, toy_task):
    toy.write(toy_task.target / "large.bmp", toy.encode(toy.pixels("red", 7, (2400, 2000)), "BMP"))
    screen = visit(f"{strict_server.url}/playground")
    for title, key in (("This server needs a key", "wrong"), ("The server refused that key", strict_server.key)):
        expect(screen.page.get_by_role("dialog", name=title)).to_be_visible()
        screen.type(key)
    give(screen, toy_task)
    assert agreed(screen)["large.bmp"] == ("model", "red")


def test_the_example_on_a_phone(visit, server):
    screen = visit(f"{server.url}/playground", **PHONE)
    screen.hold_back("**/adapt_and_predict")
    with screen.page.expect_request("**/adapt_and_predict"):
        screen.button("Load the example").tap()
    expect(screen.page.locator(".activity")).to_be_in_viewport()
    screen.page.unroute("**/adapt_and_predict")
    screen.settle()
    assert len(screen.cards()) == len(list((EXAMPLE / "target").iterdir()))
    for part in (".card", ".meter", ".bar .primary"):
        expect(screen.page.locator(part).first).to_be_in_viewport(ratio=1)
    assert screen.page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("helper", "code"), [("thumbnail", "bad_image"), ("listing", "bad_task")])
def test_the_playgrounds_own_routes_want_the_key_and_refuse_junk(strict_http, helper, code):
    path = f"/playground/{helper}"
    assert fault(strict_http.post(path, content=b"junk", headers={"Authorization": ""}))[:2] == (401, "unauthorized")
    for body in (b"", b"junk", b'{"paths": [1]}'):
        assert fault(strict_http.post(path, content=body))[1] == code
