"""Features belong to their encoder, and a head reads their outputs by name."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import handful
from handful.core.records import TrunkOutput
from handful.features.rows import HeldRow
from handful.images.decoder import decode
from handful.inputs import Source, read_targets
from tests import toy

EXAMPLE = Path(__file__).parents[3] / "examples/clothing"
TARGETS = sorted((EXAMPLE / "target").iterdir())[:4]


@pytest.fixture(scope="module")
def default():
    return handful.load("default", "cpu")


def test_outputs_are_found_by_name_in_any_order_and_among_others(default):
    support, targets = default.embed(EXAMPLE / "support"), default.embed(TARGETS)
    labels = [name.split("/")[0] for name in support.names]

    def rearranged(features):
        outputs = (TrunkOutput(name="colour", width=3), *features.record.outputs[::-1])
        record = features.record.model_validate(
            {"name": "dinov2-small-196px-int8-0", "fingerprint": "0", "outputs": outputs}
        )
        values = np.hstack([np.ones((len(features), 3), np.float32), *list(features.outputs.values())[::-1]])
        return handful.Features(record, features.names, [HeldRow(row, record) for row in values])

    expected = default.adapt_and_predict(support, targets, labels=labels).probabilities
    for given in (rearranged(targets), TARGETS):
        assert_allclose(default.adapt_and_predict(rearranged(support), given, labels=labels).probabilities, expected)


def test_images_are_read_by_the_encoder_of_the_features_beside_them(default, tmp_path):
    fast = handful.load("fast", "cpu")
    support = {label: fast.embed(EXAMPLE / "support" / label) for label in ("hat", "shoes")}
    folders = {label: EXAMPLE / "support" / label for label in support}
    expected = default.adapt_and_predict(support, fast.embed(TARGETS))
    assert expected.model_id == default.model_id
    assert_allclose(default.adapt_and_predict(support, TARGETS).probabilities, expected.probabilities)
    assert_allclose(default.adapt_and_predict(folders, fast.embed(TARGETS)).probabilities, expected.probabilities)
    # A classifier reads its own copies of the examples, which have its model's size.
    encoder = default.pipeline.encoder
    copies = {
        label: fast.embed([encoder.decode(each) for each in read_targets(folder, default.pipeline.settings)])
        for label, folder in folders.items()
    }
    from_copies = default.adapt_and_predict(copies, fast.embed(TARGETS)).probabilities
    assert_allclose(default.adapt(folders).predict(fast.embed(TARGETS)).probabilities, from_copies, atol=1e-5)
    default.adapt(support).save(tmp_path / "saved.handful")
    assert_allclose(default.adapt(tmp_path / "saved.handful").predict(TARGETS).probabilities, expected.probabilities)
    with pytest.raises(handful.TaskError, match=r"196px.*140px"):
        default.adapt_and_predict(support, default.embed(TARGETS))


def test_a_head_may_read_some_of_its_encoders_outputs(tmp_path):
    manifest = toy.write_bundle(tmp_path / "model", head="one-class") / "manifest.json"
    fields = json.loads(manifest.read_text())
    fields["trunk"]["outputs"] = [{"name": name, "width": 16} for name in ("a", "b", "c")]
    manifest.write_text(json.dumps(fields | {"head": {"kind": "one-class", "reads": ["c", "a"]}}))
    model, support, (targets, _) = handful.load(manifest.parent), toy.support(["red"]), toy.targets()
    result, features = model.adapt_and_predict(support, targets), model.embed(targets)
    assert list(features.outputs) == ["a", "b", "c"]

    values = np.asarray(features) * np.repeat([1, 0, 1], 16).astype(np.float32)
    without_b = handful.Features(features.record, features.names, [HeldRow(row, features.record) for row in values])
    (classifier := model.adapt(support)).save(tmp_path / "bare.handful", images=False)
    assert_allclose(model.adapt_and_predict(tmp_path / "bare.handful", without_b).unknown, result.unknown)
    classifier.export_onnx(tmp_path / "c.onnx")
    pixels = np.stack([decode(Source("", target), toy.SIZE, model.pipeline.settings) for target in targets])
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx", providers=["CPUExecutionProvider"])
    assert_allclose(session.run(["unknown"], {"pixels": pixels})[0], result.unknown, atol=1e-4)
