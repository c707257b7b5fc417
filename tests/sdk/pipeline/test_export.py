import json

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import handful
from tests import toy


def run(path, images):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, {"pixels": np.array(images)}), strict=True))
    return outputs, session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize("options", [{}, {"trunk": False}, {"extras": False}], ids=str)
def test_the_file_answers_as_the_classifier_does_without_its_critic(tmp_path, options):
    def square(colour, seed):
        return toy.pixels(colour, seed, (toy.SIZE, toy.SIZE))

    mislabelled, disputed = square("red", 5), square("green", 5)
    support = {"bleu ciel": [square("blue", 0), mislabelled, disputed], 2: [square("green", 0), disputed]}
    targets = [square("blue", 1), square("green", 1), square("red", 1), mislabelled, disputed]
    classifier = handful.load(toy.write_bundle(tmp_path / "m", sharpness=0.2, **options), "cpu").adapt(support)
    classifier.export_onnx(path := tmp_path / "colours.onnx")
    onnx.checker.check_model(path)

    (outputs, metadata), expected = run(path, targets), classifier.predict(targets, transductive=False)
    assert_allclose(outputs.pop("probabilities"), expected.probabilities, atol=1e-5)
    if expected.unknown is not None:
        assert_allclose(outputs.pop("unknown"), expected.unknown, atol=1e-5)
    assert not outputs
    assert (json.loads(metadata["classes"]), metadata["height"], metadata["width"]) == (["bleu ciel", 2], "16", "16")


def test_exporting_replaces_an_export_and_no_other_file(toy_model, toy_bundle, tmp_path):
    for classes in (toy.CLASSES, toy.CLASSES[:2]):
        toy_model.adapt(toy.support(classes)).export_onnx(tmp_path / "a.onnx")
    assert run(tmp_path / "a.onnx", [toy.pixels("red", size=(16, 16))])[0]["probabilities"].shape == (1, 2)
    other = toy.write(tmp_path / "other.onnx", (toy_bundle / "embed.onnx").read_bytes())
    with pytest.raises(handful.OutputError, match="exists and is not an ONNX file that handful exported"):
        toy_model.adapt(toy.support()).export_onnx(other)


def test_a_model_that_reads_all_targets_is_refused(tmp_path):
    model = handful.load(toy.write_bundle(tmp_path / "paper", independent_targets=False))
    with pytest.raises(handful.TaskError, match="batch norm reads all targets"):
        model.adapt(toy.support()).export_onnx(tmp_path / "a.onnx")
