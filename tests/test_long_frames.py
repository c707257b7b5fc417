"""Long images keep their length on every way into `detail`, and their maps come back over the whole frame."""

from zipfile import ZipFile

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

import handful
from handful.core.settings import Settings
from handful.encoders import image as embedder
from handful.images.decoder import decode, frame
from handful.inputs import Source
from handful_training.parts.folding import folded, unfolded
from tests.live_server import live_server

WIDTH, HEIGHT = 4000, 250
FLAWS = [(0.995, 0.9), (0.4, 0.2)]


def strip(seed, flaw=None):
    """A length of cloth, where a hole is 1/300 of the length."""
    rng = np.random.default_rng(seed)
    grain = Image.fromarray(rng.normal(130, 14, (HEIGHT // 5, WIDTH // 5)).astype(np.uint8))
    image = grain.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    if flaw:
        ImageDraw.Draw(image).circle(tuple(np.multiply(flaw, (WIDTH, HEIGHT))), 7, "black")
    return image


@pytest.fixture(scope="module")
def model():
    return handful.load("detail", "cpu")


@pytest.fixture(scope="module")
def task():
    return {"good": [strip(seed) for seed in range(4)]}, [strip(10), strip(11, FLAWS[0]), strip(12, FLAWS[1])]


@pytest.fixture(scope="module")
def classifier(model, task):
    return model.adapt(task[0])


@pytest.fixture(scope="module")
def result(classifier, task):
    return classifier.predict(task[1], transductive=False)


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        ((200, 100), (32, 32)),
        ((220, 100), (16, 64)),
        ((100, 800), (64, 16)),
        ((9000, 1), (8, 128)),
        ((5, 50), (128, 8)),
    ],
)
def test_a_frame_gets_the_nearest_shape_and_its_small_copy_keeps_it(size, shape):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=size[::-1], dtype=np.uint8))
    pixels = decode(Source("a", image), 32, Settings(), long_frames=True)
    assert pixels.shape == (*shape, 3)
    copy = Source("copy", frame(Source("a", image), 32, Settings(), long_frames=True).as_png())
    assert_array_equal(decode(copy, 32, Settings(), long_frames=True), pixels)


@pytest.mark.parametrize("shape", [(8, 8), (4, 16), (16, 4), (2, 32), (32, 2)])
def test_unfolding_gives_the_hottest_of_each_cell_of_the_frame(shape):
    frame = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    square, fold = folded(frame[None, :, :, None], 8)
    is_wide = shape[1] > 8
    assert_array_equal(square[0, ..., 0], torch.cat(frame.split(8, int(is_wide)), int(not is_wide)))
    expected = torch.nn.functional.adaptive_max_pool2d(frame[None], 8)
    assert_allclose(unfolded(square[..., 0], fold), expected, rtol=0.003)


def test_a_small_hole_is_found_where_it_is(result):
    assert (result.unknown > 0.5).tolist() == [False, True, True]
    for heat, place in zip(result.maps[1:], FLAWS, strict=True):
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert_allclose([(column + 0.5) / 32, (row + 0.5) / 32], place, atol=0.08)


def test_a_saved_classifiers_images_give_the_same_answers(classifier, task, result, tmp_path):
    classifier.save(tmp_path / "cloth.handful")
    with ZipFile(tmp_path / "cloth.handful") as file:
        images = [file.read(name) for name in file.namelist() if name.endswith(".png")]
    again = handful.load("detail", "cpu").adapt_and_predict({"good": images}, task[1], transductive=False)
    assert_allclose(again.maps, result.maps, atol=1e-4)


def test_a_server_gives_the_same_answers(task, result, tmp_path):
    with live_server(tmp_path) as server, handful.Client(server.url) as client:
        served = client.adapt_and_predict(*task, model="detail", transductive=False)
    assert_allclose(served.maps, result.maps, atol=1e-3)


def exported_unknown(classifier, images, path, size=None):
    classifier.export_onnx(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    size = size or [int(session.get_modelmeta().custom_metadata_map[side]) for side in ("width", "height")]
    pixels = np.stack([image.resize(size, Image.Resampling.BICUBIC).convert("RGB") for image in images])
    return session.run(["unknown"], {"pixels": pixels})[0]


@pytest.mark.parametrize("from_features", [False, True])
def test_an_export_takes_the_examples_shape(model, task, result, tmp_path, from_features):
    good = task[0]["good"]
    classifier = model.adapt({"good": model.embed(good) if from_features else good})
    assert_allclose(exported_unknown(classifier, task[1], tmp_path / "cloth.onnx"), result.unknown, atol=1e-3)


def test_an_export_of_examples_of_several_shapes_takes_each_shape(model, task, tmp_path):
    tall = [strip(seed).rotate(90, expand=True) for seed in (20, 21, 22)]
    classifier = model.adapt({"good": model.embed([task[0]["good"][0], *tall[:2]])})
    for image, size in [(tall[2], None), (task[1][0], (1792, 112))]:
        expected = classifier.predict([image], transductive=False).unknown
        assert_allclose(exported_unknown(classifier, [image], tmp_path / "cloth.onnx", size), expected, atol=1e-3)


def test_a_gpus_batch_may_mix_shapes(monkeypatch):
    images = [strip(20), strip(21).resize((300, 300)), strip(22).rotate(90, expand=True)]
    monkeypatch.setitem(embedder.BATCH_SIZES, "cpu", 3)
    batched = handful.load("detail", "cpu").embed(images)
    assert np.asarray(batched)[:, -1].tolist() == [2, 0, -2]
