import numpy as np
import pandas as pd
import polars as pl
import pytest

from handful import Features, TaskError
from handful.features.rows import EmbedderRecord, HeldRow
from handful.inputs import read_support, read_targets
from tests import toy

IMAGES = [toy.png("red", seed) for seed in range(3)]


def features_of(*names):
    """They could be taken for an array or a list."""
    record = EmbedderRecord(name="toy", fingerprint="toy", outputs=[{"name": "all", "width": 2}])
    return Features(record, names, [HeldRow(np.zeros(2, np.float32), record) for _ in names])


def named(support):
    return [(source.name, label) for source, label in zip(support.sources, support.labels, strict=True)]


@pytest.mark.parametrize("values", [["b", "a", "b"], [7, 0, 7], [7.0, 0.0, 7.0], [True, False, True]])
@pytest.mark.parametrize(
    "form",
    [
        *(list, tuple, iter, np.array, pd.Categorical, pd.DataFrame, pl.Series, pl.DataFrame),
        lambda values: pd.Series(values, index=[2, 1, 0]),
        lambda values: np.array(values)[:, None],
    ],
)
def test_labels_may_be_any_column(settings, form, values):
    labels = read_support(IMAGES, settings, form(values)).labels
    assert labels == values and {type(label) for label in labels} <= {str, int, bool}


def test_images_with_labels_are_the_same_support_as_pairs(toy_task, settings):
    paths = sorted(toy_task.support.glob("*/*"))
    labels = [path.parent.name for path in paths]
    expected = named(read_support(toy_task.support, settings))
    texts = list(map(str, paths))
    for images in (paths, iter(paths), np.array(texts), pd.Series(texts), pl.Series(texts), pd.DataFrame(texts)):
        assert named(read_support(images, settings, labels)) == expected
    folders = [toy_task.support / label for label in toy.CLASSES]
    for images, its_labels in [(toy_task.support, labels), (folders, labels), (folders, toy.CLASSES)]:
        assert named(read_support(images, settings, its_labels)) == expected


@pytest.mark.parametrize("shape", [(3, 8, 8), (3, 8, 8, 3), (3, 1, 8, 8)])
def test_beside_labels_the_first_axis_counts_images(settings, shape):
    support = read_support(np.zeros(shape, np.uint8), settings, ["a", "b", "a"])
    assert named(support) == [("a/0", "a"), ("b/0", "b"), ("a/1", "a")]
    assert support.sources[0].content.shape == shape[1:]


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (IMAGES, ["a", "b"], "has 3 images and 2 labels"),
        (features_of("x", "y"), ["a"], "has 2 images and 1 label"),
        (IMAGES, ["a", None, "b"], r"is missing \(None\)"),
        (IMAGES, np.array([1, np.nan, 2]), r"is missing \(nan\)"),
        (IMAGES, pd.array([1, None, 2]), r"is missing \(<NA>\)"),
        (IMAGES, pl.Series(["a", None, "b"]), "is missing"),
        (IMAGES, [0.5, 1, 2], "is of type float"),
        (IMAGES, np.eye(3), "argmax"),
        (IMAGES, "abc", "labels is of type str"),
        (IMAGES, {"a", "b", "c"}, "labels is of type set"),
        (IMAGES, {0: "a", 1: "b", 2: "c"}, "labels is of type dict"),
        (np.zeros((3, 384)), [0, 1, 2], "its rows are not images"),
        ({"a": IMAGES}, [0, 1, 2], "has labels of its own"),
        ("nowhere", [0, 1], "does not exist"),
        (IMAGES, None, "labels="),
        (features_of("x", "y"), None, "labels="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_do_not_fit_are_refused_with_their_cause(settings, images, labels, cause):
    with pytest.raises(TaskError, match=cause):
        read_support(images, settings, labels)


def test_features_stand_wherever_images_do(settings):
    assert [str(source) for source in read_targets(features_of("x", "y"), settings)] == ["target x", "target y"]
    assert [source.name for source in read_targets([features_of("x", "y"), IMAGES[0]], settings)] == ["x", "y", "1"]
    expected = [("x", 1), ("y", 1), ("z", 2)]
    for support, labels in [
        ({1: features_of("x", "y"), 2: [features_of("z")]}, None),
        ([(features_of("x", "y"), 1), (features_of("z"), 2)], None),
        (features_of("x", "y", "z"), [1, 1, 2]),
        ([features_of("x", "y"), features_of("z")], [1, 1, 2]),
    ]:
        assert named(read_support(support, settings, labels)) == expected


def test_features_named_by_index_get_the_names_of_images_in_memory(settings):
    assert named(read_support(features_of("0", "1", "2"), settings, ["a", "b", "a"])) == [
        ("a/0", "a"),
        ("b/0", "b"),
        ("a/1", "a"),
    ]


def test_one_class_is_enough(toy_task, settings):
    toy.write(toy_task.target / "fox" / "1.png", IMAGES[0])
    for support in ({"fox": IMAGES}, toy_task.target):
        assert read_support(support, settings).classes == ["fox"]
