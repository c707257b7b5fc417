import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.inputs import read_support
from handful.inputs.class_names import class_key, number_classes
from tests import toy

IMAGE = toy.png("red")


def as_folders(labels, folder):
    for label in labels:
        toy.write(folder / label / "1.png", IMAGE)
    return folder


def as_table(labels, folder):
    rows = [f"{toy.write(folder / f'{n}.png', IMAGE).name},{label}" for n, label in enumerate(labels)]
    return toy.write(folder / "a.csv", "\n".join(["image,label", *rows]).encode())


@pytest.mark.parametrize("form", [as_folders, as_table, lambda labels, _: dict.fromkeys(labels, IMAGE)])
@pytest.mark.parametrize(
    "odd", ["red\u00a0cap", "red  cap", "red cap ", "\ufeffred \u200bcap", "red\u3000cap", "\uff52\uff45\uff44 cap"]
)
def test_spellings_that_nobody_could_tell_apart_are_one_class_under_the_plain_one(tmp_path, settings, form, odd):
    assert sorted(read_support(form([odd, "hat", "red cap"], tmp_path), settings).labels) == ["hat", *["red cap"] * 2]


def test_a_label_comes_back_as_given(caplog):
    assert number_classes(["the\u0301", "a\u00a0b ", "th\u00e9"]) == (["the\u0301", "a\u00a0b "], [0, 1, 0])
    assert not caplog.text


@pytest.mark.parametrize(
    "pair",
    [
        ["red", "Red"],
        ["t-shirt", "t_shirt"],
        ["cat", "c\u0430t"],
        ["A", "\uff21"],
        ["m2", "m\u00b2"],
        ["it's", "it\u2019s"],
    ],
)
def test_names_that_could_be_two_classes_stay_two_with_a_warning(caplog, pair):
    assert number_classes(pair)[0] == pair
    assert f"look alike, so spell them alike if they are one: {pair[0]!r} and {pair[1]!r}" in caplog.text


def test_names_that_plainly_differ_get_no_warning(caplog):
    labels = ["A", "A-", "A+", "C++", -1, 1, "01", True, "resume", "r\u00e9sum\u00e9"]
    assert number_classes(labels) == (labels, list(range(len(labels)))) and not caplog.text


def test_stored_classes_stay_apart():
    labels = ["a b", "a\u00a0b", "a b"]
    assert number_classes(labels, as_stored=True) == (labels[:2], [0, 1, 0])


@given(st.lists(st.text("a \u00a0\u200b\uff41e\u0301\u00e9", max_size=3), max_size=8))
def test_every_label_lands_in_a_class_that_was_given(labels):
    classes, numbers = number_classes(labels)
    assert set(classes) <= set(labels) and list(dict.fromkeys(numbers)) == list(range(len(classes)))
    assert [class_key(classes[number]) for number in numbers] == list(map(class_key, labels))
