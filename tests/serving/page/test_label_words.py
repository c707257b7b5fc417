"""Names, search and publishing on the page of `handful label`, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

import handful
from tests import toy
from tests.clothes import FOLDER, NAMES, TRUTH, accurate, pile
from tests.live_server import free_port
from tests.serving.page.screen import HOSTILE, colour_of, opened


@pytest.fixture
def clothes(serve, photos):
    pile()  # Its features are then in the memory cache.
    shutil.rmtree(photos)
    shutil.copytree(FOLDER / "target", photos)
    return serve(accurate())


def heading(screen):
    return screen.page.get_by_role("heading", level=1)


def test_a_list_of_names_groups_the_first_screenful_and_words_find_images(visit, clothes):
    screen = opened(visit, clothes)
    screen.button("Start from names").click()
    screen.page.keyboard.insert_text("hat\nHat")
    screen.press("Control+Enter")
    expect(screen.problems).to_contain_text("'Hat' is repeated")
    screen.saved()
    screen.button("Start from names").click()
    expect(names := screen.page.get_by_role("dialog").get_by_role("textbox")).to_have_value("hat\nHat")
    names.fill("\n".join([*NAMES, "", HOSTILE]))
    screen.button("Sort the images").click()
    screen.wait_for(".tag.model")
    cards = screen.cards()
    assert screen.classes() == [*NAMES, HOSTILE]
    assert all(card["group"] == card["label"] for card in cards)
    assert sum(card["label"] == TRUTH[card["name"]] for card in cards) > 0.8 * len(cards)

    screen.edit_class(HOSTILE, "Drop its words")
    screen.edit_class("hat", "Describe in words", "a cap")
    assert clothes.script.words == {name: [name] for name in NAMES} | {"hat": ["a cap"]}

    screen.press("/")
    screen.type("a hat")
    expect(heading(screen)).to_have_text("Search: a hat")
    assert [TRUTH[card["name"]] for card in screen.cards()[:3]] == ["hat"] * 3
    screen.press("/")
    screen.type(HOSTILE + " word" * 70)
    expect(screen.page.locator(".empty")).to_contain_text(f"{HOSTILE} word")
    assert clothes.script.labels == {}


def test_more_like_this_works_with_any_model_and_leaves_an_audit_out(visit, begun):
    drawn = begun.script.audit(5, seed=0)
    screen = opened(visit, begun)
    screen.go("All images")
    screen.card("red-0.png").hover()
    screen.card("red-0.png").get_by_title("More like this").click()
    expect(heading(screen)).to_have_text("More like red-0.png")
    names = [card["name"] for card in screen.cards()]
    assert set(names) == set(begun.script.names) - {"red-0.png", *drawn}
    assert [colour_of(name) for name in names[:4]] == ["red"] * 4
    screen.saved()
    screen.press("m")
    expect(heading(screen)).to_have_text(f"More like {names[0]}")

    screen.press("/")
    screen.type("red")
    expect(screen.page.locator(".empty")).to_contain_text("--model accurate")


def test_publishing_makes_a_version_that_answers_and_says_what_went_wrong(visit, begun, server):
    screen = opened(visit, begun)

    def publish(name, url):
        screen.button("Publish").click()
        dialog = screen.page.get_by_role("dialog")
        dialog.get_by_label("Name").fill(name)
        dialog.get_by_label("Server", exact=True).fill(url)
        screen.press("Enter")

    publish("../x", server.url)
    expect(screen.problems).to_contain_text("../x")
    publish("from-the-page", f"http://127.0.0.1:{free_port()}")
    expect(screen.problems).to_contain_text("reach")
    for version in (1, 2):
        publish("from-the-page", server.url)
        expect(screen.problems).to_contain_text(f"Published from-the-page@{version}")
    expect(screen.problems).to_contain_text("It replaces version 1")
    with handful.Client(server.url) as client:
        assert client.classifier("from-the-page").predict(toy.png("green", 99)).labels == ["green"]
        client.unpublish("from-the-page")
