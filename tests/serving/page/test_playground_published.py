"""The playground publishes, and tries what is published."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

import handful
from tests import toy
from tests.serving.page.playing import agreed, by_model, give


@pytest.fixture
def client(server):
    with handful.Client(server.url) as connected:
        yield connected


def pick(screen, words):
    screen.page.get_by_role("dialog").get_by_role("button", name=words).click()


def publish(screen):
    screen.page.get_by_role("button", name="Publish", exact=True).click()


def test_it_publishes_and_asks_before_it_replaces(playground, client, toy_task):
    name = f"p-{uuid4().hex[:8]}"
    expect(playground.page.get_by_role("button", name="Publish", exact=True)).to_be_disabled()
    give(playground, toy_task)
    publish(playground)
    playground.type(name)
    expect(playground.problems).to_contain_text(f"Published {name}@1, with 9 examples of 3 classes")
    assert client.classifier(name).predict(toy_task.target).labels == list(toy_task.truth.values())

    playground.label("red-4.png", "red")
    publish(playground)
    playground.type(name)
    expect(playground.page.get_by_role("dialog")).to_contain_text("Version 1 stays")
    pick(playground, "Publish")
    expect(playground.problems).to_contain_text(f"It replaces {name}@1: 100% right")
    assert [each.examples for each in client.versions(name)] == [9, 10]


def test_it_tries_a_version_and_adds_corrections_to_it(playground, client, toy_task):
    name, markup = f"p-{uuid4().hex[:8]}", "<b>red</b>"
    support = toy.support()
    support[markup] = support.pop("red")
    client.publish(name, support)
    client.publish(name, toy.support(("yellow", "black")))
    playground.drop("[data-zone=pile]", toy_task.target)
    expect(playground.page.locator(".card")).to_have_count(6)
    playground.button("Published").click()
    pick(playground, name)
    expect(playground.page.get_by_role("dialog")).to_contain_text("Version 2 (current)")
    pick(playground, "Version 1")
    expect(playground.button("Model")).to_contain_text(f"{name}@1")
    assert agreed(playground) == by_model({key: each.replace("red", markup) for key, each in toy_task.truth.items()})

    playground.edit_class("blue", "Remove")
    expect(playground.problems).to_contain_text(f"is a class of {name}")
    playground.label("green-2.png", "lime")
    publish(playground)
    pick(playground, "Add your examples")
    expect(playground.problems).to_contain_text(f"Published {name}@3, with 10 examples of 4 classes")
    assert client.classifier(name).examples()["lime"] == ["green-2.png"]

    playground.choose_model("default (in use)")
    expect(playground.button("Model")).not_to_contain_text(name)
