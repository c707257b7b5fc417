"""Features files and classifiers without images still work, whichever released model made them.

Their images are gone, so nothing can be computed again. What a retired model made is given to today's default.
"""

import json
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import handful
from handful.bundle.migration import SUCCESSORS
from handful.sklearn import FewShotClassifier, ImageEmbedder
from tests.live_server import live_server
from tests.promises.keep import CLASSES, COMMAND, photos

RELEASE = Path(__file__).parent / "fixtures/releases/0.1.0+438c29a"
ANSWERS = json.loads((RELEASE / "answers.json").read_bytes())
EXAMPLES, TARGETS, LABELS = photos(RELEASE, 0), photos(RELEASE, 1), list(CLASSES)
INT8_TOLERANCE = 0.05  # Processors round the trunk differently.
each_model = pytest.mark.parametrize("name", ANSWERS["features"])
each_retired = pytest.mark.parametrize("name", SUCCESSORS)


class Stored(NamedTuple):
    model: handful.Model
    classifier: Path
    file: Path
    features: handful.Features


@cache
def load(name):
    return handful.load(name, "cpu")


def stored(name):
    folder = RELEASE / "features" / name
    model, file = load("default" if name in SUCCESSORS else name), folder / "pile.features"
    return Stored(model, folder / "bare.handful", file, handful.Features.load(file))


@each_model
def test_they_open_whole_and_work_beside_each_other(name):
    (model, file, _, features), expected = stored(name), ANSWERS["features"][name]
    classifier = model.adapt(file)
    assert (features.names, features.embedder) == (expected["names"], expected["embedder"])
    assert classifier.examples == expected["examples"]
    result = classifier.predict(features)
    assert result.labels == LABELS
    assert_allclose(model.adapt_and_predict(file, features).probabilities, result.probabilities, atol=1e-6)


@each_model
def test_images_beside_them_are_read_as_that_model_read_them(name):
    model, file, _, features = stored(name)
    expected = model.adapt_and_predict(file, features).probabilities
    for result in (
        model.adapt_and_predict(file, TARGETS),
        model.adapt_and_predict(EXAMPLES, features, labels=LABELS),
        model.adapt_and_predict(file, [features[0], TARGETS[1]]),
        model.adapt(EXAMPLES, labels=LABELS).predict(features),
    ):
        assert_allclose(result.probabilities, expected, atol=INT8_TOLERANCE)


def test_the_features_of_detail_give_the_answer_and_the_map_of_their_image():
    features = handful.Features.load(RELEASE / "features/detail.features")
    classifier = load("detail").adapt({"good": [*EXAMPLES, TARGETS[1]]})
    result, expected = classifier.predict(features), classifier.predict(TARGETS[0])
    assert result.names == ["photos/shoes/1.jpg"]
    assert_allclose(result.unknown, expected.unknown, atol=INT8_TOLERANCE)
    assert np.corrcoef(result.maps.ravel(), expected.maps.ravel())[0, 1] > 0.95


@each_retired
def test_a_retired_models_successor_reads_them_too(name):
    _, file, _, features = stored(name)
    assert load(SUCCESSORS[name]).adapt_and_predict(file, [features[0], TARGETS[1]]).labels == LABELS


@each_model
def test_examples_are_added_and_all_is_saved_again(name, tmp_path):
    model, file, _, features = stored(name)
    grown = model.adapt(file).add({"shoes": features[0], "trousers": [TARGETS[1]]})
    assert [len(names) for names in grown.examples.values()] == [2, 2]
    for images in (True, False):
        grown.save(tmp_path / "grown.handful", images=images)
        again = model.adapt(tmp_path / "grown.handful")
        assert (again.examples, again.predict(EXAMPLES).labels) == (grown.examples, LABELS)
    (features[1] + features[0]).save(tmp_path / "again.features")
    again = handful.Features.load(tmp_path / "again.features")
    assert again.embedder == features.embedder and np.array_equal(again, np.asarray(features)[::-1])


@each_retired
def test_they_join_a_classifier_of_images_and_are_embedded_to_themselves(name):
    model, _, _, features = stored(name)
    grown = model.adapt(EXAMPLES, labels=LABELS).add(features, labels=LABELS)
    assert grown.predict(features).labels == LABELS and grown.predict(EXAMPLES).labels == LABELS
    joined = model.embed([features, EXAMPLES[0]])
    assert joined.embedder == features.embedder and np.array_equal(joined[:2], features)


@pytest.mark.parametrize("name", ["default-1", "fast"])
def test_the_classifier_is_exported(name, tmp_path):
    model, file, _, features = stored(name)
    (classifier := model.adapt(file)).export_onnx(tmp_path / "c.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx", providers=["CPUExecutionProvider"])
    size = session.get_inputs()[0].shape[1:3]
    pixels = np.stack([Image.open(path).resize(size, Image.Resampling.BICUBIC) for path in TARGETS])
    expected = classifier.predict(features, transductive=False).probabilities
    assert_allclose(session.run(["probabilities"], {"pixels": pixels})[0], expected, atol=INT8_TOLERANCE)


@each_model
def test_scikit_learn_takes_the_features_and_their_array(name):
    model, _, _, features = stored(name)
    for table in (features, np.asarray(features)):
        assert FewShotClassifier(model).fit(table, LABELS).predict(EXAMPLES).tolist() == LABELS
        assert FewShotClassifier(model).fit(table, LABELS).predict(table).tolist() == LABELS
        assert np.array_equal(ImageEmbedder(model, output="vectors").transform(table), features.vectors)
    if name not in SUCCESSORS:  # The estimator keeps no images that a retired encoder could read.
        assert FewShotClassifier(model).fit(EXAMPLES, LABELS).predict(features).tolist() == LABELS


def test_the_commands_take_a_retired_models_files(tmp_path):
    _, classifier, file, features = stored("default-1")

    def run(*arguments):
        return subprocess.check_output([*COMMAND, *arguments], cwd=tmp_path)

    run("embed", file, EXAMPLES[0], "joined.features")
    assert np.array_equal(handful.Features.load(tmp_path / "joined.features")[:2], features)
    reply = json.loads(run("predict", classifier, "joined.features", EXAMPLES[1], "--format=json"))
    assert [row["label"] for row in reply["predictions"]] == LABELS * 2
    run("export", classifier, "c.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "c.onnx").get_inputs()[0].shape == ["n", 224, 224, 3]
    task = {"id": "a", "support": str(classifier), "target": str(file)}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    run("batch", "tasks.jsonl", "out.jsonl")
    assert [row["label"] for row in json.loads((tmp_path / "out.jsonl").read_bytes())["predictions"]] == LABELS


def test_a_server_takes_a_retired_models_files(tmp_path):
    model, classifier, file, features = stored("default-1")
    tasks = [(classifier, features), (classifier, TARGETS), (dict(zip(LABELS, EXAMPLES, strict=True)), features)]
    with live_server(tmp_path, HANDFUL_DEVICE="cpu") as server, handful.Client(server.url) as client:
        for support, target in tasks:
            expected = model.adapt_and_predict(support, target).probabilities
            assert_allclose(client.adapt_and_predict(support, target).probabilities, expected, atol=1e-4)
            expected = model.adapt(support).predict(target).probabilities
            assert_allclose(client.adapt(support).predict(target).probabilities, expected, atol=1e-4)
        grown = client.adapt(classifier).add({"shoes": features[0], "trousers": [TARGETS[1]]})
        assert grown.predict(EXAMPLES).labels == LABELS
        assert np.array_equal(client.embed([features, EXAMPLES[0]])[:2], features)
        files = {"classifier": classifier.read_bytes(), "target": file.read_bytes()}
        reply = httpx.post(f"{server.url}/adapt_and_predict", files=files, timeout=60, trust_env=False).json()
        assert [row["label"] for row in reply["predictions"]] == LABELS
