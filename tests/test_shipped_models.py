"""The bundles in models/, on the real example. The first run downloads the trunk."""

import csv
import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModel

import handful
from handful.bundle import open_bundle
from handful.bundle.manifest import WEIGHTS_FILE
from handful.encoders.image import ImageEncoder
from handful.images.decoder import decode
from handful.inputs import read_support, read_targets
from handful.pipeline.pipeline import Pipeline
from handful_training.fitting.starting_weights import (
    CALIBRATED,
    VIEW_EMBEDDINGS,
    needs_calibration,
    open_starting_weights,
    starting_learner,
)
from handful_training.model.weights import load_weights, stored_weights
from handful_training.recipes.config import Config, load_config
from handful_training.runs.run import Run, RunRecord
from handful_training.trunks.records import DINOV2_SMALL
from tests.live_server import live_server

ROOT = Path(__file__).parents[1]
SUPPORT, TARGET = ROOT / "examples/clothing/support", ROOT / "examples/clothing/target"
with (SUPPORT.parent / "truth.csv").open(newline="") as file:
    TRUTH = {row["image"]: row["label"] for row in csv.DictReader(file)}
ANY_SHAPE = ["default", "fast", "accurate", "sca", "caml"]
load = cache(partial(handful.load, device="cpu"))


@pytest.fixture(scope="module")
def model():
    return load("default")


@pytest.fixture(scope="module")
def result(model):
    return model.adapt_and_predict(SUPPORT, TARGET)


def examples():
    return {folder.name: sorted(folder.iterdir()) for folder in sorted(SUPPORT.iterdir())}


@pytest.mark.parametrize("name", ANY_SHAPE)
def test_labels_the_example(name):
    rows = list(load(name).adapt_and_predict(SUPPORT, TARGET))
    assert len(rows) == len(TRUTH)
    assert sum(row.label == TRUTH[row.name] for row in rows) >= 0.9 * len(TRUTH)


def test_the_command_the_client_and_a_plain_form_agree_with_the_local_call(result, tmp_path):
    command = [Path(sys.executable).with_name("handful"), "predict", SUPPORT, TARGET, "--device=cpu", "--format=json"]
    printed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    shown = sorted(SUPPORT.glob("*/*"))
    files = [("support", path.read_bytes()) for path in shown]
    files += [("target", path.read_bytes()) for path in sorted(TARGET.iterdir())]
    with live_server(tmp_path, HANDFUL_DEVICE="cpu") as server, handful.Client(server.url) as client:
        served = client.adapt_and_predict(SUPPORT, TARGET)
        labels = {"labels": [path.parent.name for path in shown]}
        posted = httpx.post(f"{server.url}/adapt_and_predict", data=labels, files=files, timeout=120).json()
    np.testing.assert_allclose(served.probabilities, result.probabilities, atol=1e-6)
    for reply in (printed, posted):
        probabilities = [row["probabilities"] for row in reply["predictions"]]
        np.testing.assert_allclose(probabilities, result.probabilities, atol=1e-6)


@pytest.mark.parametrize("name", ANY_SHAPE)
def test_the_graphs_match_pytorch_built_from_the_shipped_config(name, settings):
    support, shipped = read_support(SUPPORT, settings), load(name).pipeline
    shown, asked = map(shipped.encoder.embed, (support.sources, read_targets(TARGET, settings)))
    learner = Config.model_validate(shipped.bundle.manifest.config).new_learner(shown.shape[1:]).eval()
    load_weights(learner, load_file(shipped.bundle.folder / WEIGHTS_FILE), name)
    with torch.no_grad():
        state = learner.adapt(torch.from_numpy(shown), torch.eye(5)[support.class_numbers])
        expected = learner.predict(state, torch.from_numpy(asked))
    scores = shipped.head.predict(shipped.head.adapt(shown, support.class_numbers), asked)
    np.testing.assert_allclose(scores.before, expected.before.softmax(1), atol=1e-4)
    np.testing.assert_allclose(scores.after, expected.after.softmax(1), atol=1e-4)


def test_the_trunk_matches_transformers(settings):
    model = load("sca")  # Its trunk merges no tokens.
    images = read_targets(TARGET, settings)[:2]
    size = model.pipeline.encoder.size
    pixels = torch.from_numpy(np.stack([decode(image, size, settings) for image in images]))
    trunk = model.pipeline.bundle.manifest.trunk.model_copy(update={"precision": "float32"})
    features = ImageEncoder(model.pipeline.bundle.folder, trunk, size, settings, device="cpu").embed(images)
    source, width = DINOV2_SMALL.source, DINOV2_SMALL.network.width
    reference = AutoModel.from_pretrained(source.repository, revision=source.revision)
    normal = (pixels / 255 - torch.tensor(DINOV2_SMALL.mean)) / torch.tensor(DINOV2_SMALL.deviation)
    with torch.no_grad():
        tokens = reference(normal.permute(0, 3, 1, 2)).last_hidden_state
    last_block = features[:, 13 * width : 16 * width]
    np.testing.assert_allclose(
        last_block, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1), tokens[:, 1:].amax(1)], 1), atol=5e-4
    )


def test_the_example_program_gets_the_same_answers_from_an_export(model, tmp_path):
    classifier, large = model.adapt(SUPPORT), tmp_path / "large.jpg"
    classifier.export_onnx(tmp_path / "clothes.onnx")
    Image.open(TARGET / "04.jpg").resize((1800, 2400)).save(large)
    images = [TARGET / "03.jpg", TARGET / "28.jpg", large]
    command = [sys.executable, ROOT / "examples/exported/label.py", tmp_path / "clothes.onnx", *images]
    rows = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    expected = classifier.predict(images, transductive=False)
    assert [label for _, label, _ in rows] == expected.labels
    np.testing.assert_allclose([float(confidence) for *_, confidence in rows], expected.confidence, atol=1e-3)


def test_features_give_the_answer_of_their_images_and_name_examples_of_the_label(model, result, tmp_path):
    model.embed(TARGET).save(tmp_path / "pile.features")
    support = {label: model.embed(images) for label, images in examples().items()}
    from_features = model.adapt_and_predict(support, handful.Features.load(tmp_path / "pile.features"))
    np.testing.assert_allclose(from_features.probabilities, result.probabilities, atol=1e-4)
    assert np.mean([row.nearest[0].startswith(f"{row.label}/") for row in result]) > 0.9


def test_a_lone_image_on_all_cores_gets_the_features_of_a_pile(model, settings):
    paths, wide = (
        sorted(TARGET.iterdir())[:4],
        handful.Model(Pipeline(model.pipeline.bundle, settings.model_copy(update={"threads": 3}), device="cpu")),
    )
    np.testing.assert_array_equal(np.concatenate([wide.embed(path) for path in paths]), model.embed(paths))


def test_siglips_outlying_tokens_survive_int8(settings):
    images, model = read_targets(TARGET, settings)[:4], load("accurate")
    last_block = slice(18 * 384 + 5 * 768, 18 * 384 + 8 * 768)
    trunk = model.pipeline.bundle.manifest.trunk.model_copy(update={"precision": "float32"})
    exact = ImageEncoder(model.pipeline.bundle.folder, trunk, 224, settings, device="cpu").embed(images)[:, last_block]
    ours, exact = (rows - exact.mean(0) for rows in (model.pipeline.encoder.embed(images)[:, last_block], exact))
    assert np.linalg.norm(ours - exact) < 0.35 * np.linalg.norm(exact)


@pytest.mark.parametrize("name", [*ANY_SHAPE, "detail", "sca-omniglot-5w1s"])
def test_the_config_of_a_models_name_is_the_one_that_built_it(name, settings):
    manifest, config = open_bundle(name, settings).manifest, load_config(name)
    assert Config.model_validate(manifest.config | {"init": config.init}) == config
    started_from = open_starting_weights(config.init, settings).model_id if config.init else None
    assert manifest.data.get("init", {}).get("model_id") == started_from


@pytest.mark.parametrize(
    ("name", "init", "calibrates"),
    [
        ("fast", "default", True),
        ("accurate", "default", True),
        ("own-images", "default", False),
        ("sca", "sca", False),
        ("caml", "caml", False),
    ],
)
def test_training_starts_from_the_named_weights(name, init, calibrates, settings, tmp_path):
    config, start = load_config(name), open_starting_weights(init, settings)
    trunk = open_bundle("default" if name == "own-images" else name, settings).manifest.trunk
    shape = (sum(output.width for output in trunk.outputs),)
    run = Run(tmp_path, config, RunRecord(config={}, data={}, trunk=trunk, input_shape=shape))
    weights = stored_weights(starting_learner(run, start))
    assert needs_calibration(run, start) == calibrates
    assert weights.keys() == start.weights.keys()
    for key in weights.keys() - {*(CALIBRATED if calibrates else ()), VIEW_EMBEDDINGS}:
        assert torch.equal(weights[key], start.weights[key]), key
    if name == "accurate":  # SigLIP's last class token is two views, which start as DINOv2's does.
        assert torch.equal(weights[VIEW_EMBEDDINGS][28:30], start.weights[VIEW_EMBEDDINGS][[13, 13]])


def test_reordering_only_reorders_the_answer(model, result):
    backwards = {label: images[::-1] for label, images in reversed(examples().items())}
    reordered = model.adapt_and_predict(backwards, sorted(TARGET.iterdir(), reverse=True))
    np.testing.assert_allclose(reordered.probabilities[::-1, ::-1], result.probabilities, atol=1e-4)


def test_without_transduction_a_target_is_alone_in_a_crowd(model):
    crowd = model.adapt_and_predict(SUPPORT, TARGET, transductive=False)
    alone = model.adapt_and_predict(SUPPORT, TARGET / crowd.names[3], transductive=False)
    np.testing.assert_allclose(alone.probabilities[0], crowd.probabilities[3], atol=1e-5)
    assert alone.unknown[0] == pytest.approx(crowd.unknown[3], abs=1e-5)


def test_photos_of_a_missing_class_are_unknown(model):
    result = model.adapt_and_predict({label: shots for label, shots in examples().items() if label != "shoes"}, TARGET)
    shoes = np.array([TRUTH[name] == "shoes" for name in result.names])
    assert np.median(result.unknown[shoes]) > 0.5 > np.median(result.unknown[~shoes])


@cache
def from_few_examples(name, ways, shots, order):
    """A classifier of the first or the last examples, and the share of its own classes' targets that it flags."""
    support = {label: images[::order][:shots] for label, images in list(examples().items())[::order][:ways]}
    classifier, members = load(name).adapt(support), [TARGET / file for file in TRUTH if TRUTH[file] in support]
    return classifier, np.mean(classifier.predict(members).unknown > 0.5)


@pytest.mark.parametrize("name", ["default", "accurate"])
@pytest.mark.parametrize(("ways", "shots"), [(5, 1), (2, 2)])
def test_a_pile_from_another_world_is_unknown_with_very_few_examples(name, ways, shots):
    rng = np.random.default_rng(0)
    mosaics = [Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)) for side in range(8, 28)]
    classifiers, false_alarms = zip(*(from_few_examples(name, ways, shots, order) for order in (1, -1)), strict=True)
    for classifier in classifiers:
        assert np.mean(classifier.predict(mosaics).unknown > 0.5) >= 0.8
    assert np.mean(false_alarms) <= 0.1


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["default", "accurate"])
@pytest.mark.parametrize(("ways", "shots"), [(5, 1), (2, 2)])
def test_no_support_of_very_few_examples_flags_over_a_tenth_of_its_own_classes(name, ways, shots, order):
    _, false_alarms = from_few_examples(name, ways, shots, order)
    assert false_alarms <= 0.1


def test_bursts_of_the_examples_change_little(model, result):
    def burst(path):
        with Image.open(path) as photo:
            return [photo.crop((n, n, photo.width - 3 + n, photo.height - 3 + n)) for n in range(4)]

    support = {label: [frame for path in paths for frame in burst(path)] for label, paths in examples().items()}
    repeated = model.adapt_and_predict(support, TARGET)
    assert np.mean(np.array(repeated.labels) == result.labels) > 0.9
    assert repeated.confidence.mean() == pytest.approx(result.confidence.mean(), abs=0.05)
    assert repeated.unknown.mean() == pytest.approx(result.unknown.mean(), abs=0.05)


def test_names_a_mislabelled_example(model):
    labelled = [(TARGET / name, label) for name, label in TRUTH.items()]
    assert model.adapt(labelled).predict(TARGET / "01.jpg").doubtful_support == []
    wrong = next(path for path, label in labelled if label == "shoes")
    spoiled = [(path, "dress" if path == wrong else label) for path, label in labelled]
    (doubtful,) = model.adapt_and_predict(spoiled, TARGET / "01.jpg").doubtful_support
    assert doubtful.endswith(wrong.name)


def test_blank_and_repeated_images_get_an_answer(model):
    white, black, grey = (Image.new("L", (8, 8), shade) for shade in (255, 0, 250))
    result = model.adapt_and_predict({"white": [white] * 3, "also white": [white], "black": [black]}, [grey, black])
    assert result.labels[1] == "black"
    np.testing.assert_allclose(result.probabilities.sum(1), 1, atol=1e-5)
