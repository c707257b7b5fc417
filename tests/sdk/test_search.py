"""Search by images with any model, and by words."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import handful
from handful import Features, TaskError, Text
from handful.features import mapped
from tests import toy
from tests.clothes import TRUTH, accurate, example, pile


def ranked(features, query):
    scores = features.vectors @ query.vectors.mean(0)
    return [(features.names[place], pytest.approx(scores[place], abs=1e-5)) for place in np.argsort(-scores)]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_folder_features_and_their_file_are_ranked_by_their_vectors_cosine(
    toy_model, toy_task, monkeypatch, is_mapped
):
    if is_mapped:  # As on Windows.
        monkeypatch.setattr(mapped.RowFile, "_reads_in_place", False)
    features, query = toy_model.embed(toy_task.target), [toy.png("red", 1), toy.png("red", 2)]
    features.save(path := toy_task.target.with_name("target.features"))
    expected, stored = ranked(features, toy_model.embed(query)), Features.load(path)
    for images in (toy_task.target, features, path, stored, stored[[5, 0, 3]] + features[[4]] + stored[[2, 1]]):
        assert toy_model.search(query, images) == expected
    assert [toy_task.truth[name] for name, _ in toy_model.search(query[0], stored, count=2)] == ["red", "red"]
    assert toy_model.search(query, stored, count=0) == toy_model.search(query, stored[:0]) == []


def test_a_bad_image_raises_or_is_left_out(toy_model, toy_task, caplog):
    toy.write(toy_task.target / "bad.png", toy.png("red")[:60])
    with pytest.raises(handful.ImageError, match=r"bad\.png"):
        toy_model.search(toy.png("red"), toy_task.target)
    assert len(toy_model.search(toy.png("red"), toy_task.target, on_error="skip")) == 6
    assert "left out 1 image" in caplog.text


@pytest.mark.parametrize("value", [np.nan, 9])
def test_a_damaged_row_is_not_given_as_a_match(toy_model, toy_task, value):
    toy_model.embed(toy_task.target).save(path := toy_task.target.with_name("target.features"))
    np.load(path, mmap_mode="r+")[2, 0] = value
    with pytest.raises(TaskError, match=r"target\.features are damaged"):
        toy_model.search(toy.png("red"), path)


@pytest.mark.parametrize(
    ("query", "count", "cause"),
    [
        ("a red coat", 1, "a string is a path, so pass words as handful.Text"),
        ("red " * 1000, 1, "a string is a path"),
        ([], 1, "must be words or images"),
        ([Text("red"), toy.png("red")], 1, "must be words or images"),
        (Text("red"), 1, "the model default reads no words: use the model accurate"),
        (toy.png("red"), -1, "the count is -1"),
        (Features.from_array(np.eye(2)), 1, "embedder own"),
    ],
    ids=["string", "long string", "nothing", "both", "words", "count", "other embedder"],
)
def test_a_bad_search_says_what_to_do(toy_model, query, count, cause):
    with pytest.raises(TaskError, match=cause):
        toy_model.search(query, toy_model.embed(toy.png("red")), count)


def test_words_and_examples_both_find_the_hats():
    hats = {name for name, label in TRUTH.items() if label == "hat"}
    for query in (Text("a hat"), [Text("ein Hut"), Text("a cap")], example("hat").parent):
        assert {name for name, _ in accurate().search(query, pile(), count=len(hats))} == hats


def test_two_networks_count_alike():
    shares = {"block12.class": 0.25, "block12.centre": 0.25, "siglip2-base-patch16-224.block12.class": 0.5}
    scores = sum(share * cosine_similarity(pile().outputs[name])[4] for name, share in shares.items())
    found = dict(accurate().search(pile()[4], pile(), count=50))
    assert found == pytest.approx(dict(zip(pile().names, scores, strict=True)), abs=1e-5)


def test_your_own_embeddings_can_be_searched_by_each_other_and_not_by_words():
    own = Features.from_array([[1, 0], [0, 2], [3, 4]], names=["x", "y", "z"])
    assert accurate().search(own["y"], own) == [("y", 1), ("z", pytest.approx(0.8)), ("x", 0)]
    with pytest.raises(TaskError, match="embedder own cannot be matched with words"):
        accurate().search(Text("a hat"), own)
