"""Using either page as a person does, and reading what it shows."""

import json

from playwright.sync_api import expect

from tests import toy

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

FIRST_LABELS = {f"{colour}-0.png": colour for colour in toy.CLASSES}
HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

STILL = "main[aria-busy=false] .stage:is([aria-busy=false], [inert])"  # Nothing is being saved or loaded.

READ_CARDS = """(cards) => cards.map((card) => ({
    name: card.dataset.name,
    group: card.parentElement.ariaLabel,
    source: card.querySelector(".tag.person") ? "person" : card.querySelector(".tag.model") ? "model" : "",
    label: card.querySelector(".tag:is(.person, .model) .words")?.textContent ?? "",
}))"""

# Playwright's own waiting looks ever more rarely, which would double the time of these tests.
WAIT_FOR = """async ([selector, patience]) => {
    for (const end = Date.now() + patience; !document.querySelector(selector); ) {
        if (Date.now() > end) throw new Error(`nothing matches ${selector}`);
        await new Promise((resolve) => setTimeout(resolve, 10));
    }
}"""


def colour_of(name):
    return name.rpartition("/")[2].partition("-")[0]


def opened(visit, served, **options):
    screen = visit(served.url, **options)
    screen.saved()
    return screen


class Screen:
    def __init__(self, page):
        self.page = page
        self.problems = page.get_by_role("alert")

    def wait_for(self, selector):
        self.page.evaluate(WAIT_FOR, [selector, PATIENCE_MS])

    def hold_back(self, pattern):
        """The requests that match from now on. Each waits for its `continue_`."""
        held = []
        self.page.route(pattern, lambda route: held.append(route))
        return held

    def settle(self):
        """Until every action is saved and the model has answered."""
        self.wait_for(f"body:has({STILL}):not(:has(.activity))")

    def saved(self):
        self.wait_for(STILL)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def enter(self):
        """The page ignores Enter until new cards have been on screen for a moment."""
        self.wait_for("main[aria-busy=false] .bar .primary[aria-disabled=false]")
        self.press("Enter")
        self.saved()

    def type(self, text):
        self.page.keyboard.insert_text(text)
        self.press("Enter")

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def card(self, name):
        return self.page.locator(f".card[data-name={json.dumps(name, ensure_ascii=False)}]").first

    def cards(self):
        return self.page.locator(".card").evaluate_all(READ_CARDS)

    def labels(self):
        """{name: (source, label)}, with the empty label that a CSV has for "none of these"."""
        return {card["name"]: (card["source"], card["label"].replace("None of these", "")) for card in self.cards()}

    def groups(self):
        groups = {}
        for card in self.cards():
            groups.setdefault(card["group"], []).append(card["name"])
        return groups

    def classes(self):
        return self.page.locator(".classes a .words").all_text_contents()

    def digits(self):
        return dict(zip(self.classes(), self.page.locator(".classes .badge").all_text_contents(), strict=True))

    def figures(self):
        """{name: the percentage on its card}, for the model's cards."""
        read = "(all) => all.map((each) => [each.closest('.card').dataset.name, parseInt(each.textContent)])"
        return dict(self.page.locator(".card .confidence").evaluate_all(read))

    def choose_model(self, name):
        self.button("Model").click()
        self.page.get_by_role("dialog").get_by_text(name, exact=True).click()

    def freeze(self):
        """From now on the labelling page does not learn what happens elsewhere, until its own next step."""
        self.page.route("**/api/pulse*", lambda route: None)
        self.page.wait_for_event("request", lambda request: "api/pulse" in request.url)
        self.saved()

    def go(self, place):
        self.page.get_by_role("navigation").get_by_role("link").filter(has_text=place).first.click()
        expect(self.page.locator("a[aria-current]")).to_contain_text(place)
        self.settle()

    def point_at(self, name):
        self.card(name).click()
        self.saved()

    def label(self, name, label):
        self.point_at(name)
        self.press("l")
        self.type(label)
        self.saved()

    def edit_class(self, name, choice, typed=None):
        self.page.get_by_role("button", name=f"Edit {name}", exact=True).click()
        self.page.get_by_role("dialog").get_by_role("button", name=choice).click()
        if typed:
            self.type(typed)
        self.saved()

    def choose(self, button, paths):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(paths)

    def drop(self, selector, *paths):
        """As from a file manager: only the browser itself can make a drop that holds folders."""
        self.settle()
        box = self.page.locator(selector).bounding_box()
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        session = self.page.context.new_cdp_session(self.page)
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})

    def download(self, *buttons):
        with self.page.expect_download() as download:
            for name in buttons:
                self.button(name).click()
        return download.value.path()

    def is_drawn(self, picture):
        expect(picture).to_have_js_property("complete", True)
        expect(picture).not_to_have_js_property("naturalWidth", 0)
        return picture.evaluate("(image) => [image.naturalWidth, image.naturalHeight]")
