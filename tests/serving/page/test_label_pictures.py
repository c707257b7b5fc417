"""A label goes only to a picture that the person has seen."""

import re

import pytest
from playwright.sync_api import expect

from tests import toy
from tests.serving.page.screen import FIRST_LABELS, colour_of, opened

PICTURES = re.compile(r"/image\?")
A_LONG_GLANCE_MS = 600


def test_no_key_or_button_labels_before_the_pictures_have_loaded(visit, begun):
    screen = opened(visit, begun)
    held = screen.hold_back(PICTURES)
    screen.page.reload(wait_until="domcontentloaded")
    screen.wait_for("main[aria-busy=false] .card")
    screen.page.wait_for_timeout(A_LONG_GLANCE_MS)
    screen.press("Enter", "1", "0", "l", "a", "Enter", "2", "Escape", " ", "Enter", "3", "Escape")
    screen.page.locator(".chip", has_text="green").click()
    screen.page.locator(".bar .primary").click(force=True)
    expect(screen.page.get_by_role("status")).to_contain_text("not been shown")
    screen.wait_for("main[aria-busy=false]")
    assert begun.script.labels == FIRST_LABELS

    failing, *others = screen.labels()
    for route in held:
        route.abort() if f"name={failing}" in route.request.url else route.continue_()
    screen.page.unroute(PICTURES)
    screen.page.route(re.compile(f"name={failing}"), lambda route: route.abort())
    screen.saved()
    screen.press("1")
    screen.enter()
    assert begun.script.labels.keys() == {*FIRST_LABELS, *others}


def test_the_large_view_waits_for_its_own_picture(visit, begun):
    screen = opened(visit, begun)
    held, first = screen.hold_back(re.compile("size=large")), screen.cards()[0]["name"]
    with screen.page.expect_request(re.compile("size=large")):
        screen.press(" ", "Enter", "0")
    screen.saved()
    assert begun.script.labels == FIRST_LABELS
    held[0].continue_()
    screen.enter()
    assert begun.script.labels == FIRST_LABELS | {first: colour_of(first)}


def test_a_selection_is_not_labelled_beyond_what_has_been_in_sight(visit, begun):
    screen = opened(visit, begun)
    screen.go("All images")
    screen.press("Shift+End", "0")
    screen.saved()
    assert begun.script.labels == FIRST_LABELS
    for _ in range(6):  # Each try brings more of them into sight.
        if begun.script.labels == FIRST_LABELS:
            screen.press("0")
            screen.page.evaluate("new Promise(requestAnimationFrame)")
            screen.saved()
    assert begun.script.labels == dict.fromkeys(begun.script.names)


@pytest.mark.parametrize("key", ["Enter", "1"])
def test_a_file_that_changed_behind_its_card_gets_no_label(visit, begun, photos, key):
    screen = opened(visit, begun)
    changed, *others = screen.labels()
    screen.freeze()
    toy.write(photos / changed, toy.png("yellow", 5, (70, 20)))
    screen.enter() if key == "Enter" else screen.press(key)
    expect(screen.problems).to_contain_text(f"Left out {changed}: the file has changed")
    assert begun.script.labels.keys() == {*FIRST_LABELS, *(others if key == "Enter" else ())}


def test_a_file_that_changes_while_its_class_is_typed_gets_no_label(visit, begun, photos):
    screen = opened(visit, begun)
    name = screen.cards()[0]["name"]
    screen.press("l")
    toy.write(photos / name, toy.png("yellow", 5, (70, 20)))
    expect(screen.card(name)).to_contain_text("The file has changed")
    screen.type("fox")
    expect(screen.problems).to_contain_text("the file has changed")
    assert screen.is_drawn(screen.card(name).locator("img")) == [70, 20]
    screen.label(name, "yellow")
    assert begun.script.labels == FIRST_LABELS | {name: "yellow"}


def test_a_card_follows_its_file(visit, begun, photos):
    toy.write(photos / "mended.png", b"junk")
    screen = opened(visit, begun, viewport={"width": 1400, "height": 1600})
    screen.go("All images")
    expect(screen.card("mended.png")).to_contain_text("damaged")
    toy.write(photos / "mended.png", toy.png("green", 50))
    toy.write(photos / "blue-5.png", b"junk")
    expect(screen.card("mended.png").locator(".tag .words")).to_have_text("green")
    expect(screen.card("blue-5.png")).to_contain_text("damaged")

    toy.write(photos / "red-0.png", toy.png("blue", 50, (70, 20)))
    expect(screen.problems).to_contain_text("another picture, which does not get the label: red-0.png")
    expect(screen.card("red-0.png").locator(".tag.model .words")).to_have_text("blue")
    assert screen.is_drawn(screen.card("red-0.png").locator("img")) == [70, 20]
    toy.write(photos / "red-0.png", toy.png("red", 0))
    expect(screen.card("red-0.png").locator(".tag.person")).to_have_text("red")
    expect(screen.problems).to_be_empty()
