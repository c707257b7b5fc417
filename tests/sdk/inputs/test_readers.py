import io

import numpy as np
import pytest
from PIL import Image

from handful import ImageError, TaskError
from handful.inputs import read_support, read_targets
from tests import toy

IMAGE = toy.png("red")

IMAGE_FORMS = {
    "path": lambda path: path,
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "file": lambda path: io.BytesIO(path.read_bytes()),
    "pil": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "array": lambda path: np.array(Image.open(io.BytesIO(path.read_bytes()))),
}


@pytest.mark.parametrize("form", IMAGE_FORMS.values(), ids=IMAGE_FORMS)
def test_every_form_gives_the_answer_of_the_folders(toy_model, toy_task, form):
    expected = toy_model.adapt_and_predict(toy_task.support, toy_task.target).probabilities
    pairs = [(form(path), path.parent.name) for path in sorted(toy_task.support.glob("*/*"))]
    mapping = {label: [image for image, its in pairs if its == label] for label in toy.CLASSES}
    targets = [form(path) for path in sorted(toy_task.target.iterdir())]
    for support in (pairs, iter(pairs), mapping):
        np.testing.assert_array_equal(toy_model.adapt_and_predict(support, iter(targets)).probabilities, expected)
    assert toy_model.adapt_and_predict(mapping, targets[0]).labels == ["blue"]


def test_an_opened_jpeg_gets_the_answer_of_its_file_and_can_still_be_loaded(toy_model, tmp_path):
    path = toy.write(tmp_path / "photo.jpg", toy.encode(toy.pixels("red", size=(400, 300)), "JPEG"))
    with Image.open(path) as opened, Image.open(path) as never_loaded:
        result = toy_model.adapt_and_predict(toy.support(), [opened, path])
        assert np.asarray(opened).shape == (300, 400, 3)
    assert result[0].probabilities == result[1].probabilities
    with pytest.raises(ImageError, match="was closed before it was loaded"):
        toy_model.adapt_and_predict(toy.support(), never_loaded)


def test_a_class_may_be_a_folder_one_image_or_a_stack(toy_task, settings):
    stack = np.stack([toy.pixels("green", seed) for seed in range(2)])
    support = read_support({"b": toy_task.support / "blue", "r": IMAGE, "g": stack}, settings)
    assert [source.name for source in support.sources] == [
        *("blue/0.png", "blue/1.png", "blue/2.png"),
        *("r/0", "g/0", "g/1"),
    ]


def test_labels_come_back_as_given_in_order_of_appearance(toy_model):
    support = [(toy.png("red"), 7), (toy.png("blue"), "blue"), (toy.png("green"), np.int64(0)), (IMAGE, 7)]
    result = toy_model.adapt_and_predict(support, [toy.png("green", 1), toy.png("red", 1)])
    assert (result.classes, result.labels) == ([7, "blue", 0], [0, 7])
    assert type(result.labels[0]) is int


def test_targets_are_named_by_relative_path_or_index(toy_task, settings, monkeypatch):
    def names(*targets):
        return [source.name for source in read_targets(targets, settings)]

    blue, red = toy_task.support / "blue" / "0.png", toy_task.support / "red" / "0.png"
    assert names(blue) == ["0.png"]
    assert names(blue, IMAGE, red) == ["blue/0.png", "1", "red/0.png"]
    assert names(blue.parent, red)[2:] == ["blue/2.png", "red/0.png"]
    monkeypatch.chdir(toy_task.support)
    assert names("./blue/0.png", "blue/1.png") == ["blue/0.png", "blue/1.png"]
    assert names("blue/0.png", "../target/red-4.png") == ["support/blue/0.png", "target/red-4.png"]


@pytest.mark.parametrize(
    ("support", "cause"),
    [
        ("nowhere", "the support nowhere does not exist"),
        ("", "a path is empty"),
        ("target", "has no class folders"),
        ("target/red-4.png", "is a single image"),
        ({}, "has no images"),
        ({"a": [IMAGE], "b": []}, "the class 'b' has no images"),
        ({1: [IMAGE], "1": [IMAGE]}, "the labels 1 and '1' read the same"),
        ({"a": [IMAGE], " ": [IMAGE]}, "is empty"),
        ({"a": [IMAGE], 0.5: [IMAGE]}, "is of type float"),
        ({"a": [IMAGE], "b": [None]}, "support image b/0 is of type NoneType"),
        ([IMAGE, IMAGE], "has no labels"),
        (None, "has no labels"),
    ],
)
def test_a_bad_support_is_named_with_its_cause(toy_task, settings, monkeypatch, support, cause):
    monkeypatch.chdir(toy_task.support.parent)
    with pytest.raises(TaskError, match=cause):
        read_support(support, settings)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ([], "there are no targets"),
        (".", "there are no targets"),
        ("nowhere", "the target nowhere does not exist"),
        ("x" * 5000, "does not exist"),
        ("https://example.com/a.png", "does not fetch URLs"),
        ("*.png", "does not expand patterns"),
        ({"a": IMAGE}, "is a mapping"),
        (io.StringIO("a"), "open it with 'rb'"),
        ([3], "target 0 is of type int"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_a_bad_target_is_named_with_its_cause(tmp_path, settings, monkeypatch, target, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TaskError, match=cause):
        read_targets(target, settings)
