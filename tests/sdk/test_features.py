import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import handful
from handful.core.records import TrunkOutput
from handful.core.shared_memory import shared_memory
from handful.features import mapped
from handful.features.rows import EmbedderRecord, HeldRow
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUPPORT = toy.support()
EXAMPLES, LABELS = zip(*((image, label) for label, images in SUPPORT.items() for image in images), strict=True)
TARGETS, TRUTH = toy.targets()


@pytest.fixture(scope="module")
def features(toy_model):
    return toy_model.embed(TARGETS)


@pytest.fixture
def saved(features, tmp_path):
    features.save(tmp_path / "pile.features")
    return tmp_path / "pile.features"


def test_a_task_from_features_is_the_task_from_its_images(toy_model, saved, decoded):
    expected = toy_model.adapt_and_predict(SUPPORT, TARGETS)
    examples, pile = toy_model.embed(EXAMPLES), handful.Features.load(saved)
    decoded.clear()
    for result in (
        toy_model.adapt_and_predict({label: examples[np.array(LABELS) == label] for label in SUPPORT}, pile),
        toy_model.adapt_and_predict(examples, list(pile), labels=LABELS),
        toy_model.adapt_and_predict(zip(examples, LABELS, strict=True), [pile[:2], pile[2:]]),
        toy_model.adapt(examples, labels=LABELS).predict(toy_model.embed(pile)),
    ):
        assert_array_equal(result.probabilities, expected.probabilities)
        assert_array_equal(result.unknown, expected.unknown)
        assert result.names == expected.names
    assert not decoded


def test_images_and_features_may_be_mixed(toy_model, features):
    support = SUPPORT | {"red": [toy_model.embed(SUPPORT["red"][0]), *SUPPORT["red"][1:]]}
    result = toy_model.adapt_and_predict(support, [features[0], *TARGETS[1:]])
    assert_array_equal(result.probabilities, toy_model.adapt_and_predict(SUPPORT, TARGETS).probabilities)


def test_the_array_is_what_the_trunk_computes(toy_model):
    image = toy.pixels("red", size=(16, 16))
    expected = image.reshape(4, 4, 4, 4, 3).mean(axis=(1, 3)).transpose(2, 0, 1).ravel() / 255
    assert_allclose(np.asarray(toy_model.embed(image)), [expected], atol=1e-6)


KEYS = (
    st.integers(-6, 5) | st.slices(6) | st.lists(st.integers(-6, 5)) | st.lists(st.booleans(), min_size=6, max_size=6)
)


@given(KEYS, KEYS)
def test_indexing_and_joining_do_what_they_do_to_an_array(features, first, second):
    joined, whole = features[first] + features[second], np.asarray(features)
    places = np.hstack([np.arange(6)[first], np.arange(6)[second]])
    assert_array_equal(np.asarray(joined), whole[places])
    assert joined.names == [features.names[place] for place in places]
    assert joined.shape == (len(joined), 48) == joined.vectors.shape


def test_rows_are_found_by_name_and_other_keys_are_refused(features):
    assert features[["4", "1"]].names == ["4", "1"] and "4" in features and "6" not in features
    for key, error in [("6", KeyError), (6, IndexError), ((0, 1), IndexError), ([True], IndexError), (1.5, IndexError)]:
        with pytest.raises(error):
            features[key]


def test_outputs_are_named_columns_and_vectors_join_the_chosen_ones():
    outputs = [TrunkOutput(name=name, width=2, in_vectors=name != "b") for name in "abc"]
    record = EmbedderRecord(name="three", fingerprint="3", outputs=outputs)
    features = handful.Features(record, ["x"], [HeldRow(np.array([3, 4, 9, 9, 0, -20], np.float32), record)])
    assert {name: values.tolist() for name, values in features.outputs.items()} == {
        "a": [[3, 4]],
        "b": [[9, 9]],
        "c": [[0, -20]],
    }
    assert_allclose(features.vectors, np.array([[0.6, 0.8, 0, -1]]) / 2**0.5, rtol=1e-6)
    assert features.vectors.dtype == np.float32 and np.asarray(features)[0, 0] == 3


def test_a_bad_image_raises_or_is_left_out_and_named(toy_model, tmp_path, caplog):
    with pytest.raises(handful.ImageError, match="1 is an empty file"):
        toy_model.embed([TARGETS[0], b""])
    toy_model.embed([TARGETS[0], b"", TARGETS[1]], on_error="skip").save(tmp_path / "some.features")
    kept = handful.Features.load(tmp_path / "some.features")
    assert (kept.names, list(kept.errors)) == (["0", "2"], ["1"])
    assert "1 is an empty file" in caplog.text


def test_features_of_another_embedder_are_refused_by_both_names(toy_model, features, tmp_path):
    other = handful.load(toy.write_bundle(tmp_path / "larger", size=32))
    theirs = other.embed(EXAMPLES)
    for attempt in (
        lambda: toy_model.adapt_and_predict(SUPPORT, theirs, on_error="skip"),
        lambda: toy_model.adapt(theirs, labels=LABELS),
        lambda: toy_model.embed(theirs),
        lambda: theirs + features,
    ):
        with pytest.raises(handful.TaskError, match=f"{theirs.embedder}.*{features.embedder}"):
            attempt()
    without_trunk = handful.load(toy.write_bundle(tmp_path / "pixels", trunk=False))
    with pytest.raises(handful.TaskError, match="has no trunk"):
        without_trunk.embed(TARGETS)
    with pytest.raises(handful.TaskError, match="with no embedder"):
        without_trunk.adapt_and_predict(SUPPORT, features)


def test_a_file_is_mapped_and_numpy_opens_it(features, saved):
    loaded = handful.Features.load(saved)
    assert (loaded.names, loaded.embedder) == (features.names, features.embedder)
    assert_array_equal(np.load(saved, mmap_mode="r"), features)
    assert_array_equal(loaded[[4, 1]], features[[4, 1]])
    view = np.asarray(loaded[2:5])
    assert_array_equal(view, features[2:5])
    assert not view.flags.owndata and not view.flags.writeable and np.array(loaded).flags.writeable


def test_a_large_pile_waits_on_disk(toy_model, features, monkeypatch):
    monkeypatch.setattr(mapped, "MAX_BYTES_IN_MEMORY", 300)
    large = toy_model.embed(TARGETS)
    assert [type(row).__name__ for row in large.rows] == 2 * ["HeldRow"] + 4 * ["FileRow"]
    assert_array_equal(large, features)


def test_a_pickle_outlives_the_file(features, saved):
    pickled = pickle.dumps(handful.Features.load(saved)[1:3])
    saved.unlink()
    assert_array_equal(pickle.loads(pickled), features[1:3])


def test_saving_replaces_features_and_no_other_file(features, saved, tmp_path):
    features[:0].save(saved)
    assert handful.Features.load(saved).shape == (0, 48)
    np.save(own := tmp_path / "own.npy", np.ones(3))
    with pytest.raises(handful.OutputError, match="is not a features file"):
        features.save(own)
    assert np.load(own).tolist() == [1, 1, 1]
    for path, cause in [(own, "is not a features file"), (tmp_path / "none", "cannot be read")]:
        with pytest.raises(handful.TaskError, match=cause):
            handful.Features.load(path)


def test_a_changed_bit_or_a_cut_anywhere_is_refused(features, saved):
    features[:2].save(saved)
    whole = saved.read_bytes()
    flips = [bytes([byte ^ 1 << bit]) for byte in whole for bit in range(8)]
    changed = [whole[: number // 8] + flip + whole[number // 8 + 1 :] for number, flip in enumerate(flips)]
    for damaged in changed + [whole[:place] for place in range(len(whole))]:
        saved.write_bytes(damaged)
        with pytest.raises(handful.TaskError, match=saved.name):
            np.asarray(handful.Features.load(saved))


def test_a_newer_format_is_refused_by_name(saved):
    saved.write_bytes(saved.read_bytes().replace(b"features 1", b"features 2", 1))
    with pytest.raises(handful.TaskError, match=r"format version 2.*upgrade handful"):
        handful.Features.load(saved)


@pytest.mark.parametrize("name", ["features-v1.features", "features-v1-checksum.features"])
def test_a_file_of_version_1_still_opens(name):
    stored = handful.Features.load(FIXTURES / name)
    assert stored.names == list("012345")
    assert handful.load(FIXTURES / "toy-bundle-v1", "cpu").adapt_and_predict(SUPPORT, stored).labels == TRUTH


@pytest.mark.parametrize("cache, times", [(True, 1), (False, 2)])
def test_the_disk_cache_outlives_a_model_only_if_it_is_asked_for(
    toy_bundle, decoded, monkeypatch, tmp_path, cache, times
):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path))
    for _ in range(2):
        shared_memory.cache_clear()
        handful.load(toy_bundle, cache=cache).embed(toy.png("red"))
    assert len(decoded) == times
