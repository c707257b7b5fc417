"""Features and changeable classifiers through a real server, against a local model."""

import asyncio
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import handful
from tests import toy
from tests.sdk.client.tools import assert_same, error_of, sent

SUPPORT, (TARGETS, TRUTH) = toy.support(), toy.targets()
MORE = {"red": [toy.png("red", 70)], "yellow": [toy.png("yellow", 71)]}


def assert_same_features(remote, local):
    assert (remote.names, remote.record, remote.errors) == (local.names, local.record, local.errors)
    np.testing.assert_array_equal(np.asarray(remote), np.asarray(local))


def images_in(request):
    return request.read().count(b"\x89PNG") + request.read().count(b"P6 16 16")


def test_embedding_takes_as_many_requests_as_the_servers_limits_ask(client, local):
    images = [toy.pixels("red", seed) for seed in range(210)]
    requests = sent(client)
    assert_same_features(client.embed(images), local.embed(images))
    assert [request.method for request in requests].count("POST") == 2


@pytest.mark.parametrize("good", [TARGETS, []], ids=["some", "all"])
def test_embedding_leaves_out_what_a_local_model_does(client, local, tmp_path, good):
    toy.write(tmp_path / "clip.mp4", bytes(100))
    images = [b"junk", *good[:2], np.zeros((9, 9, 7)), tmp_path, *good[2:], tmp_path / "gone.png"]
    features = client.embed(images, on_error="skip")
    assert_same_features(features, local.embed(images, on_error="skip"))
    assert (len(features), len(features.errors)) == (len(good), 4)
    assert error_of(client.embed, [b"junk"]) == error_of(local.embed, [b"junk"])


def test_a_model_without_a_trunk_has_no_features(client, models):
    assert error_of(client.embed, TARGETS, model="paper") == error_of(handful.load(models / "paper").embed, TARGETS)


@given(st.permutations(range(9)), st.lists(st.booleans(), min_size=15, max_size=15))
@settings(max_examples=15)
def test_any_mix_of_images_and_features(client, local, order, is_features):
    images = [image for images in SUPPORT.values() for image in images] + TARGETS
    features = local.embed(images)
    mixed = [features[place] if is_features[place] else image for place, image in enumerate(images)]
    examples, labels = [mixed[place] for place in order], [[1, True, "c"][place // 3] for place in order]
    expected = local.adapt_and_predict(examples, mixed[9:], labels=labels)
    assert_same(client.adapt_and_predict(examples, mixed[9:], labels=labels), expected)
    assert bytes(client.adapt(examples, labels=labels)) == bytes(local.adapt(examples, labels=labels))


def test_features_alone_and_from_their_file(client, local, tmp_path):
    client.embed(TARGETS).save(tmp_path / "pile.features")
    features = handful.Features.load(tmp_path / "pile.features")
    expected = local.adapt_and_predict(TARGETS[::2], TARGETS, labels=TRUTH[::2])
    assert_same(client.adapt_and_predict(features[::2], features, labels=TRUTH[::2]), expected)
    assert_same_features(client.embed([features[:2], *TARGETS[2:]]), local.embed([features[:2], *TARGETS[2:]]))


@pytest.mark.parametrize("name", ["large", "paper"])
def test_features_of_another_embedder_get_the_local_error(client, local, models, name):
    features, other = local.embed(TARGETS), handful.load(models / name)
    for support, target, labels in [
        (SUPPORT, features, None),
        (features, TARGETS, TRUTH),
        ([features[:3], *TARGETS[3:]], TARGETS, TRUTH),
    ]:
        kind, message = error_of(client.adapt_and_predict, support, target, labels=labels, model=name)
        assert (kind, message) == error_of(other.adapt_and_predict, support, target, labels=labels)
        assert features.embedder in message
        assert name == "paper" or other.embed(TARGETS).embedder in message


def test_the_bytes_of_a_features_file_are_no_image(client, local, tmp_path):
    client.embed(TARGETS[0]).save(path := tmp_path / "one.features")
    expected = error_of(local.adapt_and_predict, SUPPORT, path.read_bytes()[:500])
    assert error_of(client.adapt_and_predict, SUPPORT, path.read_bytes()[:500]) == expected


def test_adding_uploads_only_the_new_images_and_removing_none(client, local):
    classifier, expected = client.adapt(SUPPORT), local.adapt(SUPPORT).add(MORE)
    requests = sent(client)
    larger = classifier.add(MORE)
    smaller = larger.remove(["blue/0", "yellow/0"])
    assert [images_in(request) for request in requests if request.method == "POST"] == [2, 0]
    assert (bytes(larger), larger.examples) == (bytes(expected), expected.examples)
    assert bytes(smaller) == bytes(expected.remove(["blue/0", "yellow/0"]))
    assert_same(larger.predict(TARGETS), expected.predict(TARGETS))


def test_a_classifier_keeps_the_names_that_the_wire_would_change(client, local, tmp_path):
    twice, odd = toy.write(tmp_path / "twice.png", toy.png("red", 50)), toy.write(tmp_path / "100%22.png", TARGETS[0])
    support = {colour: [*images, twice] for colour, images in SUPPORT.items()} | {"odd": [odd]}
    classifier, expected = client.adapt(support), local.adapt(support)
    assert bytes(classifier) == bytes(expected)
    assert_same(classifier.predict(TARGETS), expected.predict(TARGETS))


def test_a_classifier_without_images_predicts_and_grows(client, local, tmp_path):
    client.adapt(SUPPORT).save(path := tmp_path / "bare.handful", images=False)
    assert_same(client.adapt_and_predict(path, TARGETS), local.adapt_and_predict(SUPPORT, TARGETS))
    larger = client.adapt(path).add(MORE)
    assert bytes(larger) == bytes(local.adapt(path).add(MORE))
    assert_same(larger.predict(TARGETS), local.adapt(SUPPORT).add(MORE).predict(TARGETS))


def first_release_file(classifier, **changes):
    with zipfile.ZipFile(io.BytesIO(bytes(classifier))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["classifier.json"])
    del index["embedder_record"]
    members["classifier.json"] = json.dumps(index | changes)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_the_unchecked_features_of_the_first_release_are_not_trusted(client, local):
    requests = sent(client)
    client.adapt_and_predict(first_release_file(local.adapt(SUPPORT)), TARGETS[0])
    assert images_in(requests[-1]) == 10


def test_classes_that_were_stored_apart_stay_apart(client, local):
    examples = [{"name": str(number), "label": ["a b", "a\u00a0b", "c"][number // 3]} for number in range(9)]
    stored = first_release_file(local.adapt(SUPPORT), examples=examples)
    assert_same(client.adapt_and_predict(stored, TARGETS), local.adapt_and_predict(stored, TARGETS))


def test_results_and_classifiers_survive_pickle_and_their_client(server, local):
    with handful.Client(server.url) as client:
        classifier = client.adapt(SUPPORT, model="large")
        result = classifier.predict(TARGETS)
        pickled = pickle.dumps((classifier, result, client.embed(TARGETS)))
    classifier, copy, features = pickle.loads(pickled)
    assert_same(copy, result)
    assert_same(classifier.predict(TARGETS), result)
    assert_same_features(features, local.embed(TARGETS))


def test_export_says_that_it_needs_a_local_model(client, tmp_path):
    with pytest.raises(handful.ModelError, match=r"handful.load\('large'\).adapt\(classifier\).export_onnx"):
        client.adapt(SUPPORT, model="large").export_onnx(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_the_async_client(server, local):
    async def calls():
        async with handful.AsyncClient(server.url) as client:
            features = await client.embed(TARGETS)
            classifier = await (await client.adapt(features, labels=TRUTH)).add(MORE)
            classifier = await classifier.remove("yellow/0")
            return features, await pickle.loads(pickle.dumps(classifier)).predict(features)

    features, result = asyncio.run(calls())
    assert_same_features(features, local.embed(TARGETS))
    assert_same(result, local.adapt(TARGETS, labels=TRUTH).add(MORE).remove("yellow/0").predict(TARGETS))
