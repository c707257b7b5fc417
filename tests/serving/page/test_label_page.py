"""The page of `handful label`, in a real Chromium."""

import random
import threading

import pytest
from playwright.sync_api import expect

import handful
from handful.core.errors import OutputError
from tests import toy
from tests.serving.page import exports
from tests.serving.page.exports import csv_labels
from tests.serving.page.screen import FIRST_LABELS, HOSTILE, PHONE, colour_of, opened

PRESS_ENTER_ON_NEW_CARDS = """() => {
    const first = () => document.querySelector(".card").dataset.name;
    const [old, watch] = [first(), new MutationObserver(() => {
        if (first() === old) return;
        watch.disconnect();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        document.body.dataset.pressed = true;
    })];
    watch.observe(document.querySelector(".stage"), { childList: true });
}"""


def test_from_no_classes_to_the_end_by_keyboard(visit, serve):
    served = serve()
    screen = opened(visit, served)
    expect(screen.page.get_by_role("heading", level=1)).to_have_text("What do you see?")
    first = list(screen.labels())
    for name in first:  # The cursor moves on by itself.
        if colour_of(name) in screen.classes():
            screen.press(str(screen.classes().index(colour_of(name)) + 1))
        else:
            screen.press("l")
            screen.type(colour_of(name))
            screen.saved()
    screen.saved()
    assert screen.labels() == {name: ("person", colour_of(name)) for name in first}

    screen.enter()
    second = screen.cards()
    assert {card["source"] for card in second} == {"model"}
    assert all(card["group"] == card["label"] == colour_of(card["name"]) for card in second)
    screen.enter()
    assert served.script.labels == {name: colour_of(name) for name in [*first, *(card["name"] for card in second)]}
    screen.press("z")
    screen.saved()
    assert (screen.cards(), served.script.labels.keys()) == (second, set(first))

    while screen.cards():
        screen.enter()
    expect(screen.page.get_by_text("All done")).to_be_visible()
    assert served.script.labels == {name: colour_of(name) for name in served.script.names}


def test_selecting_skipping_the_large_view_and_classes_past_nine(visit, begun):
    for number in range(4, 13):
        begun.script.add_class(number * 100)
    screen = opened(visit, begun)
    names = list(screen.labels())
    screen.press("Shift+ArrowRight", "l")
    screen.type("1200")
    screen.press("0", "s", " ")
    viewer = screen.page.get_by_role("region", name="Large view")
    expect(viewer.get_by_role("heading", level=2)).to_have_text(names[4])
    expect(viewer.locator(".reason .tag.person").first).to_be_visible()
    screen.enter()
    screen.press("Escape")
    screen.saved()
    given = {names[0]: 1200, names[1]: 1200, names[2]: None, names[4]: colour_of(names[4])}
    assert begun.script.labels == FIRST_LABELS | given
    screen.enter()
    assert begun.script.labels.keys() == {*FIRST_LABELS, *names} - {names[3]}
    assert names[3] not in screen.labels()


def test_an_audit_is_blind_and_ends_in_the_projects_estimate(visit, begun, photos):
    for seed in range(10, 50):
        toy.write(photos / f"red-{seed}.png", toy.png("red", seed))
    begun.project.refresh()
    screen = opened(visit, begun)
    screen.go("Audit")
    screen.button("Start an audit").click()
    screen.saved()
    while cards := screen.cards():
        assert {card["source"] for card in cards} == {""}
        screen.press(*(str(toy.CLASSES.index(colour_of(card["name"])) + 1) for card in cards))
        screen.enter()
    screen.settle()
    estimate = begun.script.estimate()
    assert estimate.audited == 50
    expect(screen.page.locator(".figure")).to_have_text(f"{estimate.accuracy:.0%}")
    expect(screen.page.locator(".empty")).to_contain_text(f"interval is {int(100 * estimate.low)}")


def test_enter_accepts_only_what_has_been_seen_and_follows_a_click(visit, begun):
    screen = opened(visit, begun, viewport={"width": 900, "height": 600})
    first = screen.labels().keys()
    screen.press("0")
    screen.saved()
    screen.button("Undo").click()
    screen.saved()
    screen.page.evaluate(PRESS_ENTER_ON_NEW_CARDS)
    screen.enter()
    expect(screen.page.locator("body[data-pressed]")).to_have_count(1)
    screen.saved()
    assert begun.script.labels == {name: colour_of(name) for name in [*FIRST_LABELS, *first]}


def test_a_new_name_inside_an_old_one_is_a_new_class(visit, begun):
    begun.script.add_class(12)
    screen = opened(visit, begun)
    names = list(screen.labels())
    for typed in ("ee", "1", "GR", "12"):
        screen.press("l")
        screen.type(typed)
    screen.press("5")
    screen.saved()
    assert [begun.script.labels[name] for name in names[:5]] == ["ee", "1", "green", 12, "ee"]


def test_a_list_keeps_its_order_and_its_class_through_changes(visit, begun):
    screen = opened(visit, begun)
    screen.press("p")
    expect(screen.page.get_by_role("heading", level=1)).to_have_text("red")
    screen.settle()
    _, *rest, example = screen.labels()
    screen.press("3")
    screen.settle()
    screen.edit_class("blue", "Remove")
    screen.edit_class("red", "Rename", "rouge")
    screen.settle()
    expect(screen.page.get_by_role("heading", level=1)).to_have_text("rouge")
    kept = [name for name in screen.labels() if name in (*rest, example)]
    assert len(kept) > 3
    assert kept == [name for name in (*rest, example) if name in kept]


def test_a_wrong_label_gets_a_second_look(visit, begun):
    begun.script.label({name: colour_of(name) for name in begun.script.names[1:]} | {"red-5.png": "green"})
    screen = opened(visit, begun)
    screen.go("Second look")
    assert screen.labels() == {"red-5.png": ("person", "green")}
    expect(screen.page.locator(".note")).to_have_text("red?")
    screen.press("3")
    expect(screen.page.get_by_text("None of your labels looks wrong")).to_be_visible()


def test_two_tabs_and_a_script_keep_each_others_work(visit, begun):
    one = opened(visit, begun)
    two = opened(visit, begun, beside=one)
    names = list(one.labels())
    one.freeze()
    two.label(names[0], "fox")
    begun.script.label({names[1]: None})
    one.enter()
    assert begun.script.labels.keys() == {*FIRST_LABELS, *names}
    one.press("z", "z")
    one.saved()
    assert begun.script.labels == FIRST_LABELS | {names[0]: "fox", names[1]: None}

    begun.script.rename_class("blue", "navy")
    one.press("End", "1")
    expect(one.problems).to_contain_text("Not saved: there is no class 'blue' any more")
    expect(two.page.locator("[data-class]").first).to_contain_text("navy")
    two.button("History").click()
    two.button("Renamed").click()
    two.saved()
    assert begun.script.classes == [*toy.CLASSES, "fox"]


def test_a_failed_save_is_shown_and_can_be_tried_again(visit, begun, monkeypatch):
    def full_disk(*arguments, **options):
        raise OutputError("the disk is full")

    screen = opened(visit, begun)
    before = screen.labels()
    with monkeypatch.context() as patch:
        patch.setattr(begun.project, "label", full_disk)
        screen.press("2")
        expect(screen.problems).to_contain_text("Not saved: the disk is full")
    screen.saved()
    assert screen.labels() == before
    screen.button("Try again").click()
    screen.saved()
    assert begun.script.labels[next(iter(before))] == "green"
    expect(screen.problems).to_be_empty()


def test_labelling_begins_before_the_embedding_ends(visit, serve, photos, toy_bundle, monkeypatch):
    for seed in range(10, 300):
        toy.write(photos / f"red-{seed}.png", toy.png("red", seed))
    model, go_on = handful.load(toy_bundle, device="cpu"), threading.Event()
    stream, counter = model.pipeline.encoder.stream, iter(range(10**6))

    def stalling(*arguments, **options):
        for row in stream(*arguments, **options):
            if next(counter) >= 200:
                go_on.wait(120)
            yield row

    monkeypatch.setattr(model.pipeline.encoder, "stream", stalling)
    served = serve(model, background=True)
    try:
        screen = opened(visit, served)
        expect(screen.page.locator(".card").first).to_be_visible()
        screen.label(name := screen.cards()[0]["name"], "first")
        expect(screen.page.locator(".activity")).to_contain_text("of 320")
        assert served.project.labels == {name: "first"}
    finally:
        go_on.set()
    screen.settle()
    expect(screen.page.locator(".legend")).to_contain_text("319 by the model")


def test_odd_files_and_names_show_as_they_are(visit, serve, photos, tmp_path):
    tiff = f"{HOSTILE} 100%?#&.tif"
    toy.write(photos / tiff, toy.encode(toy.pixels("red", 77, (90, 30)), "TIFF"))
    toy.write(photos / "broken.png", b"junk")
    served = serve()
    screen = opened(visit, served)
    screen.button("Import").click()
    screen.choose("Choose a file", toy.write(tmp_path / "in.csv", f"image,label\n{tiff},{HOSTILE}\nno.png,x".encode()))
    expect(screen.problems).to_contain_text("Imported 1 label; left out no.png")
    screen.go(HOSTILE)
    assert screen.labels()[tiff] == ("person", HOSTILE)
    screen.card(tiff).scroll_into_view_if_needed()
    assert screen.is_drawn(screen.card(tiff).locator("img")) == [90, 30]
    screen.go("Could not be read")
    expect(screen.card("broken.png")).to_contain_text("damaged")
    assert screen.page.locator("img[src=x]").count() == 0


def test_on_a_phone(visit, begun):
    screen = opened(visit, begun, **PHONE)
    names = list(screen.labels())
    for part in (".card", ".meter", ".bar .primary"):
        expect(screen.page.locator(part).last).to_be_in_viewport(ratio=1)
    for name in names[1:3]:
        screen.card(name).tap()
    screen.page.locator(".chip", has_text="green").tap()
    screen.saved()
    assert begun.script.labels == FIRST_LABELS | dict.fromkeys(names[1:3], "green")
    screen.button("Places and classes").tap()
    screen.go("green")
    expect(screen.page.get_by_role("navigation")).to_be_hidden()
    assert screen.page.evaluate("document.documentElement.scrollWidth") == 360


class Notebook:
    """What a sequence of steps should come to, kept apart from the code that is tested."""

    def __init__(self):
        self.classes, self.labels, self.past = [], {}, []

    def label(self, labels):
        self.past.append((self.classes, self.labels))
        self.classes = [each for each in dict.fromkeys([*self.classes, *labels.values()]) if each is not None]
        self.labels = self.labels | labels

    def move(self, old, new):
        self.past.append((self.classes, self.labels))
        is_rename = new is not None and new not in self.classes
        self.classes = [new if each == old else each for each in self.classes if each != old or is_rename]
        self.labels = {name: new if its == old else its for name, its in self.labels.items() if its != old or new}

    def undo(self):
        if self.past:
            self.classes, self.labels = self.past.pop()


def take_a_step(screen, book, chance, names, fresh):
    step = chance.choice(["label", "label", "digit", "none", "rename", "merge", "remove", "undo", "undo", "reload"])
    name = chance.choice(names)
    if step == "undo":
        screen.press("z")
        book.undo()
    elif step == "reload":
        screen.page.reload()
    elif step == "label" or len(book.classes) < 2:
        screen.label(name, label := chance.choice([colour_of(name), fresh]))
        book.label({name: label})
    elif step in ("digit", "none"):
        screen.point_at(name)
        digits = {label: digit for label, digit in screen.digits().items() if digit}
        label = None if step == "none" else chance.choice(list(digits))
        screen.press(digits.get(label, "0"))
        book.label({name: label})
    else:
        old, other = chance.sample(book.classes, 2)
        new = {"rename": fresh, "merge": other, "remove": None}[step]
        screen.edit_class(old, step.capitalize(), new)
        book.move(old, new)


@pytest.mark.parametrize("seed", [0, 1])
def test_after_any_steps_the_page_the_project_and_the_exports_agree(visit, serve, tmp_path, seed):
    served, book, chance = serve(), Notebook(), random.Random(seed)
    screen = opened(visit, served)
    screen.go("All images")
    for number in range(24):
        digits = screen.digits()
        take_a_step(screen, book, chance, served.script.names, f"größe {number:02}")
        screen.settle()
        assert all(digits.get(label, digit) == digit for label, digit in screen.digits().items())
        assert (screen.classes(), served.script.classes) == (book.classes, book.classes)
        assert served.script.labels == book.labels
        shown = {name: row for name, row in screen.labels().items() if row[0]}
        assert shown == {row.name: (row.source, row.label or "") for row in served.script.rows()}

    assert {source for source, _ in shown.values()} == {"person", "model"}
    assert csv_labels(screen.download("Export", "CSV")) == shown
    assert exports.label_studio(screen.download("Export", "Label Studio")) == shown
    classifier = screen.download("Export", "Classifier").rename(tmp_path / "saved.handful")
    examples = served.script.model.adapt(classifier).examples
    assert {name: label for label, names in examples.items() for name in names} == {
        name: label for name, label in book.labels.items() if label is not None
    }
    readers = {"Class folders": exports.folders, "imagefolder": exports.imagefolder, "FiftyOne": exports.fiftyone}
    for words, read in readers.items():
        screen.button("Export").click()
        screen.button(words).click()
        screen.type(str(tmp_path / words))
        expect(screen.problems).to_contain_text(f"Exported to {tmp_path / words}")
        kept = {name: row for name, row in shown.items() if row[1] or words != "FiftyOne"}  # It has no null label.
        assert read(tmp_path / words) == kept
