import json

import numpy as np
import onnxruntime

from handful import Features
from tests import toy


def test_embed_writes_the_features_that_python_makes(handful, toy_model, toy_task):
    ended = handful("embed target pile.features --device cpu")
    assert (ended.status, ended.out) == (0, "")
    assert "features of 6 images" in ended.err
    saved, expected = Features.load("pile.features"), toy_model.embed(toy_task.target)
    assert (saved.names, saved.embedder) == (expected.names, expected.embedder)
    np.testing.assert_array_equal(saved, expected)


def test_embed_says_what_it_read(handful):
    assert "Read 6 images\n" in handful("embed target pile.features").err
    read = handful("embed support support.features").err.splitlines()[0]
    assert read == "Read 9 images, 9 of them in 3 folders: blue (3), green (3), red (3)"


def test_embed_names_a_bad_image_and_keeps_the_rest(handful, toy_task):
    toy.write(toy_task.target / "torn.png", b"not a picture")
    ended = handful("embed target pile.features")
    assert ended.status == 1 and "torn.png" in ended.err
    saved = Features.load("pile.features")
    assert (saved.names, list(saved.errors)) == (sorted(toy_task.truth), ["torn.png"])


def test_embed_without_an_output_name_leaves_the_last_image_alone(handful, toy_task):
    first, last = sorted(toy_task.target.rglob("*.png"))[:2]
    before = last.read_bytes()
    ended = handful("embed", str(first), str(last))
    assert ended.status != 0 and "is not a features file" in ended.err
    assert last.read_bytes() == before


def test_export_writes_a_file_that_labels_the_pile(handful):
    ended = handful("export support colours.onnx")
    assert ended.status == 0 and "3 classes" in ended.err
    session = onnxruntime.InferenceSession("colours.onnx", providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    pixels = np.array([toy.pixels(colour, 9, (toy.SIZE, toy.SIZE)) for colour in classes])
    assert session.run(["probabilities"], {"pixels": pixels})[0].argmax(1).tolist() == [0, 1, 2]
