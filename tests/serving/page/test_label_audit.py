"""The audit stays blind, and its estimate gets a headline only when it means something."""

import pytest
from playwright.sync_api import expect

from tests import toy
from tests.serving.page.exports import csv_labels
from tests.serving.page.screen import FIRST_LABELS, colour_of, opened


def right_labels(names):
    return {name: colour_of(name) for name in names}


def test_no_place_count_or_large_view_tells_the_label_of_a_drawn_image(visit, begun):
    drawn = begun.script.audit(8, seed=0)
    screen = opened(visit, begun, viewport={"width": 1400, "height": 1600})
    assert screen.labels().keys().isdisjoint(drawn)
    screen.go("All images")
    assert screen.groups()["Waiting in the audit"] == drawn
    assert {screen.labels()[name] for name in drawn} == {("", "")}
    screen.point_at(drawn[0])
    screen.press(" ")
    viewer = screen.page.get_by_role("region", name="Large view")
    screen.is_drawn(viewer.locator(".large img"))
    expect(viewer).to_have_text(f"{drawn[0]} No label", use_inner_text=True)
    reason = screen.page.request.get(f"{begun.url}api/reason", params={"name": drawn[0]})
    assert reason.json() == {"nearest": [], "map": None}

    for colour in toy.CLASSES:
        others = 9 - sum(colour_of(name) == colour for name in drawn)
        expect(screen.page.locator(f"[data-class={colour}] .count")).to_have_text(f"1 + {others}")
        screen.go(colour)
        assert screen.labels().keys().isdisjoint(drawn)
        screen.enter()
    accept = {"do": "accept", "labels": list(right_labels(drawn).items())}
    assert screen.page.request.post(f"{begun.url}api/act", data=accept).json()["step"] is None
    assert begun.script.labels.keys() == set(begun.script.names) - set(drawn)


@pytest.mark.parametrize(("place", "key"), [("Suggested", "Enter"), ("Suggested", "1"), ("red", "Enter")])
def test_a_card_that_was_dealt_before_the_draw_gives_no_answer(visit, begun, place, key):
    screen = opened(visit, begun)
    screen.go(place)
    screen.freeze()
    drawn = begun.script.audit(27)
    screen.enter() if key == "Enter" else screen.press(key)
    expect(screen.problems).to_contain_text("an audit has drawn")
    screen.saved()
    assert begun.script.labels == FIRST_LABELS
    assert screen.labels().keys().isdisjoint(drawn)


def test_an_export_equals_the_page_during_an_audit(visit, begun):
    drawn = begun.script.audit(8, seed=0)
    screen = opened(visit, begun, viewport={"width": 1400, "height": 1600})
    screen.go("All images")
    shown = {name: label for name, label in screen.labels().items() if name not in drawn}
    screen.button("Export").click()
    expect(screen.page.get_by_role("dialog")).to_contain_text("An audit is open. Its images are left out")
    assert csv_labels(screen.download("CSV")) == shown and len(shown) == 22


def test_an_open_large_view_forgets_its_examples_at_the_draw(visit, begun):
    screen = opened(visit, begun)
    screen.go("All images")
    screen.press(" ")
    expect(screen.page.locator(".reason .tag").first).to_be_visible()
    begun.script.audit(27)
    expect(screen.page.locator(".facts .tag")).to_have_text("No label")
    expect(screen.page.locator(".reason")).to_be_empty()


def test_the_model_does_not_doubt_an_answer_until_the_audit_is_over(visit, begun):
    wrong, *others, last = begun.script.audit(20, seed=0)
    begun.script.label(right_labels(others) | {wrong: next(c for c in toy.CLASSES if c != colour_of(wrong))})
    screen = visit(f"{begun.url}#doubtful")
    screen.settle()
    expect(screen.page.get_by_text("After the audit")).to_be_visible()
    assert screen.page.request.get(f"{begun.url}api/reason", params={"name": wrong}).json()["nearest"] == []
    begun.script.label(right_labels([last]))
    expect(screen.card(wrong)).to_be_visible()


def test_an_estimate_has_a_headline_only_while_it_means_something(visit, begun, photos):
    for seed in range(10, 40):
        for colour in toy.CLASSES:
            toy.write(photos / f"{colour}-{seed}.png", toy.png(colour, seed))
    script, screen = begun.script, opened(visit, begun)
    screen.go("Audit")
    headline, figure = screen.page.locator(".estimate b"), screen.page.locator(".figure")
    expect(headline).to_have_text("Can you stop yet?")

    script.label(right_labels(script.audit(1)))
    expect(headline).to_have_text("Too early to tell")
    expect(figure).to_have_count(0)
    *most, last = script.audit(40)
    script.label(right_labels(most))
    expect(screen.page.locator(".estimate")).to_have_text("Finish the audit1 image to go, and then the estimate.")
    script.label(right_labels([last]))
    expect(headline).to_have_text("100% right")
    script.remove_class("red")
    expect(headline).to_have_text("Finish the audit")
    script.label(right_labels(script.names))
    screen.page.reload()
    expect(screen.page.get_by_text("Nothing to audit")).to_be_visible()
    expect(headline).to_have_count(0)
