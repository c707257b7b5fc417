"""The playground, with a server that is down, refuses, or has several models."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests import toy
from tests.serving.page.playing import add, agreed, by_model, give


@contextmanager
def server_down(screen):
    route = re.compile("^http")
    screen.page.route(route, lambda request: request.abort())
    yield
    screen.page.unroute(route)


def test_old_guesses_do_not_pass_to_a_new_class(playground, toy_task, tmp_path):
    give(playground, toy_task)
    add(playground, *(toy.write(tmp_path / f"y{seed}.png", toy.png("yellow", seed)) for seed in (1, 2)), cards=8)
    playground.label("y1.png", "yellow")
    assert agreed(playground)["y2.png"] == ("model", "yellow")
    with server_down(playground):
        playground.press("z")
        playground.saved()
        playground.label("red-4.png", "fox")
        labels = agreed(playground)
        expect(playground.problems).to_contain_text("cannot be reached")
    assert [name for name, (_, label) in labels.items() if label == "fox"] == ["red-4.png"]


def test_images_wait_for_the_server(playground, toy_task, tmp_path):
    give(playground, toy_task)
    with server_down(playground):
        for colour in toy.CLASSES:
            playground.drop(".stage", toy.write(tmp_path / f"late-{colour}.png", toy.png(colour, 70)))
        expect(playground.problems).to_contain_text("3 files are waiting")
        (tmp_path / "late-green.png").unlink()
    expect(playground.page.locator(".card")).to_have_count(8)
    expect(playground.problems).to_contain_text("could not be opened: late-green.png")
    assert agreed(playground) == by_model(toy_task.truth | {"late-blue.png": "blue", "late-red.png": "red"})
    expect(playground.problems).not_to_contain_text("cannot be reached")


def test_enter_waits_for_a_picture_that_the_server_draws(playground, toy_task, tmp_path):
    held = playground.hold_back("**/thumbnail")
    playground.drop("[data-zone=examples]", toy_task.support)
    expect(playground.page.locator("[data-class]").first).to_be_visible()
    playground.drop("[data-zone=pile]", toy.write(tmp_path / "a.tif", toy.encode(toy.pixels("red", 7), "TIFF")))
    playground.wait_for(".card[data-source=model]")
    playground.press("Enter", "1")
    expect(playground.page.get_by_role("status")).to_contain_text("not been shown")
    assert playground.labels() == by_model({"a.tif": "red"})
    held[0].continue_()
    playground.enter()
    assert agreed(playground) == {"a.tif": ("person", "red")}


def test_a_model_that_refuses_the_task_has_no_labels(playground, toy_task):
    give(playground, toy_task)
    playground.choose_model("sca-omniglot-5w1s")
    expect(playground.problems).to_contain_text("sca-omniglot-5w1s")
    assert agreed(playground) == dict.fromkeys(toy_task.truth, ("", ""))
    playground.choose_model("default")
    expect(playground.problems).to_be_empty()
    assert agreed(playground) == by_model(toy_task.truth)
    with server_down(playground):
        playground.page.route("**/models", lambda request: request.continue_())
        playground.choose_model("other")
        expect(playground.problems).to_contain_text("cannot be reached")
        assert agreed(playground) == dict.fromkeys(toy_task.truth, ("", ""))


def test_a_task_that_is_refused_keeps_no_labels_of_an_earlier_one(visit, strict_server, toy_task):
    screen = visit(f"{strict_server.url}/playground")
    expect(screen.page.get_by_role("dialog")).to_be_visible()
    screen.type(strict_server.key)
    give(screen, toy_task)
    for name in ("blue-0.png", "green-2.png"):  # The second is one class too many.
        screen.label(name, f"like {name}")
        screen.settle()
    expect(screen.problems).to_contain_text("HANDFUL_MAX_CLASSES")
    assert {source for source, _ in agreed(screen).values()} == {"person", ""}


def test_models_are_described_before_one_is_chosen_and_arrows_then_move_the_cursor(playground, http, toy_task):
    catalogue = http.get("/models").json()
    next(model for model in catalogue["models"] if model["name"] == "accurate")["download_bytes"] = 371_200_000
    playground.page.route("**/models", lambda request: request.fulfill(json=catalogue))
    give(playground, toy_task)
    playground.button("Model").focus()
    playground.press("Enter")
    choices = playground.page.get_by_role("dialog").locator(".choices button")
    expect(choices).to_contain_text([model["description"].replace("`", "") for model in catalogue["models"]])
    expect(choices.filter(has_text=re.compile("^accurate"))).to_contain_text("downloads 372 MB")
    choices.filter(has_text=re.compile("^other")).press("Enter")
    expect(playground.page.locator(".card").first).to_be_focused()
    playground.press("ArrowRight")
    expect(playground.page.locator(".card").nth(1)).to_be_focused()
    playground.settle()
    expect(playground.button("Model")).to_contain_text("other")


def test_nothing_is_lost_when_the_key_prompt_is_cancelled(visit, strict_server, toy_task):
    screen = visit(f"{strict_server.url}/playground")
    prompt = screen.page.get_by_role("dialog", name="This server needs a key")
    prompt.press("Escape")
    screen.drop("[data-zone=pile]", toy_task.target)
    prompt.press("Escape")
    expect(screen.problems).to_contain_text("6 files are waiting")
    screen.button("Model").click()
    expect(prompt).to_be_visible()
    screen.type(strict_server.key)
    screen.page.get_by_role("dialog").get_by_text("other", exact=True).click()
    expect(screen.page.locator(".card")).to_have_count(6)
    expect(screen.problems).to_be_empty()
