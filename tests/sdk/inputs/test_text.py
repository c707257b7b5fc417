"""Words as examples: in Python, in tables and on the command line."""

import pytest

from handful import LimitError, TaskError, Text
from handful.cli.options import class_words
from handful.inputs import read_support, read_targets
from handful.inputs.text import TextSource
from tests import toy


def contents(support):
    names = [source.text.words if isinstance(source, TextSource) else source.name for source in support.sources]
    return list(zip(support.labels, names, strict=True))


@pytest.fixture
def table(tmp_path, settings):
    for name in "abc":
        toy.write(tmp_path / f"{name}.png", toy.png("red", ord(name)))

    def read(text, name="support.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return contents(read_support(tmp_path / name, settings))

    return read


@pytest.mark.parametrize(
    ("words", "error", "cause"),
    [
        ("", TaskError, "empty"),
        (" \t\u200b", TaskError, "empty"),
        (None, TaskError, "not of NoneType"),
        ("\ud800", TaskError, "not valid Unicode"),
        ("hat " * 10**6, LimitError, r"'hat hat.{,40}' has 4,000,000 letters, and the limit is 500"),
    ],
    ids=["empty", "blank", "none", "surrogate", "long"],
)
def test_words_that_cannot_be_read_are_refused_at_once(words, error, cause):
    with pytest.raises(error, match=cause):
        Text(words)


def test_a_text_stands_wherever_an_example_image_may(settings):
    image, wanted = toy.png("red"), [("hat", "a hat"), (7, "7"), (7, "7/1")]
    assert contents(read_support({"hat": Text("a hat"), 7: [Text("7"), image]}, settings)) == wanted
    assert contents(read_support([(Text("a hat"), "hat"), (Text("7"), 7), (image, 7)], settings)) == wanted
    assert contents(read_support([Text("a hat"), Text("7"), image], settings, labels=["hat", 7, 7])) == wanted


def test_a_text_is_no_target(settings):
    with pytest.raises(TaskError, match="the text 'a hat' is no image"):
        read_targets([toy.png("red"), Text("a hat")], settings)


def test_words_count_once_in_a_class_and_cannot_stand_for_two(settings):
    assert contents(read_support({"hat": [Text("a hat"), Text("A  hat")]}, settings)) == [("hat", "a hat")]
    with pytest.raises(TaskError, match="the text 'A hat' is repeated in the classes 'hat' and 'cap'"):
        read_support({"hat": Text("a hat"), "cap": Text("A hat")}, settings)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('label,text\nhat,a hat\nshoe,"shoes, a pair"', [("hat", "a hat"), ("shoe", "shoes, a pair")]),
        ("Text;Class\na hat;hat", [("hat", "a hat")]),
        ("image,label,text\na.png,x,\n,y,why\nb.png,y,", [("x", "a.png"), ("y", "why"), ("y", "b.png")]),
        ("image,label,text\na.png,x,ex\nb.png,x,ex", [("x", "ex"), ("x", "a.png"), ("x", "b.png")]),
        ("image,label,text\na.png,x,one caption\nb.png,x,another", [("x", "a.png"), ("x", "b.png")]),
        ("image,label,text\na.png,x,NA", [("x", "a.png")]),
    ],
    ids=["words alone", "other spellings", "rows of either kind", "beside images", "captions", "missing"],
)
def test_a_table_may_have_a_column_of_words(table, text, wanted):
    assert table(text) == wanted


def test_so_may_json(table):
    rows = '{"label": "hat", "text": "a hat"}\n{"label": "x", "image": "a.png"}'
    assert table(rows, "support.jsonl") == [("hat", "a hat"), ("x", "a.png")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,text\nhat,a hat\nshoe,", "line 3: the text is empty"),
        ("image,label,text\n,hat,", "line 2: the image and the text are empty"),
        ("label,text\n,a hat", "line 2: the text has no label"),
        (f"label,text\nhat,{'a' * 501}", "line 2: the text 'aaa.*501 letters"),
    ],
    ids=["no text", "neither", "no label", "long"],
)
def test_a_bad_row_of_words_is_named(table, text, cause):
    with pytest.raises(TaskError, match=cause):
        table(text)


def test_the_classes_option_is_a_line_of_csv():
    names = ["hat", "shoes, a pair", "帽子"]
    assert class_words(['hat, "shoes, a pair"', "帽子"]) == {name: Text(name) for name in names}


@pytest.mark.parametrize(
    ("names", "cause"), [("", "number 1 is empty"), ("hat,,cap", "number 2 is empty"), ("hat,Hat", "'Hat' is repeated")]
)
def test_an_empty_or_repeated_name_is_refused(names, cause):
    with pytest.raises(TaskError, match=cause):
        class_words([names])
