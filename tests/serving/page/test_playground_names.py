"""The playground takes class names. A stand-in reads the words, since the toy model cannot."""

import re

from playwright.sync_api import expect

from tests.serving.page.playing import agreed


def with_words(screen, download, confidence):
    """Makes `other` a model that reads words, and gives the `support` and `labels` of each request to it."""
    asked = []

    def models(route):
        catalog = route.fetch().json()
        for model in catalog["models"]:
            model |= {"words": model["name"] == "other", "words_download_bytes": download}
        route.fulfill(json=catalog)

    def predict(route):
        body = route.request.post_data
        values = {name: re.findall(rf'name="{name}"\r\n\r\n(.*)\r\n', body) for name in ("support", "labels", "model")}
        asked.append(values)
        row = {"label": values["labels"][0], "confidence": confidence, "unknown": 0}
        rows = [row] * body.count('name="target"')
        route.fulfill(json={"classes": values["labels"], "doubtful_support": [], "predictions": rows})

    screen.page.route("**/models", models)
    screen.page.route("**/adapt_and_predict", predict)
    # Chromium shows a route no file, so the form's text goes as a string.
    screen.page.evaluate("""() => {
      const send = fetch;
      const part = ([name, value]) => `name="${name}"\\r\\n\\r\\n${value}\\r\\n`;
      const asText = (body) => (body instanceof FormData ? [...body].map(part).join("") : body);
      window.fetch = (path, options) => send(path, { ...options, body: asText(options.body) });
    }""")
    return asked


def test_names_become_classes_with_words_and_weak_ones_are_said_to_be(playground, toy_task):
    asked = with_words(playground, download=5_000_000, confidence=0.55)
    playground.button("Type class names").click()
    playground.type("<i>hat</i>, shoes,")
    expect(playground.page.get_by_role("dialog")).to_contain_text("first downloads 5 MB")
    playground.page.get_by_role("dialog").get_by_role("button", name="Download").click()
    expect(playground.button("Model")).to_contain_text("other")
    playground.drop("[data-zone=pile]", toy_task.target)
    expect(playground.problems).to_contain_text("The words say little")
    assert set(agreed(playground).values()) == {("model", "<i>hat</i>")}
    playground.edit_class("shoes", "Rename", "boots")
    playground.settle()
    assert asked[-1] == {
        "support": ["text:<i>hat</i>", "text:boots"],
        "labels": ["<i>hat</i>", "boots"],
        "model": ["other"],
    }


def test_a_repeated_name_is_refused_and_adds_nothing(playground):
    with_words(playground, download=0, confidence=1)
    playground.button("Type class names").click()
    playground.type("hat, Hat")
    expect(playground.problems).to_contain_text("would have the same words")
    assert playground.classes() == []
