"""Steps that the playground's tests share."""

from playwright.sync_api import expect

from tests.serving.page.exports import csv_labels


def give(screen, task):
    screen.drop("[data-zone=examples]", task.support)
    expect(screen.page.locator("[data-class]").first).to_be_visible()
    screen.drop("[data-zone=pile]", task.target)
    expect(screen.page.locator(".card").first).to_be_visible()
    screen.settle()


def add(screen, *paths, cards):
    screen.drop(".stage", *paths)
    expect(screen.page.locator(".card")).to_have_count(cards)
    screen.settle()


def agreed(screen):
    """What the screen shows, which the CSV must have too."""
    screen.settle()
    labels = screen.labels()
    assert csv_labels(screen.download("Download CSV")) == labels
    return labels


def by_model(truth):
    return {name: ("model", label) for name, label in truth.items()}
