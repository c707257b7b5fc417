"""What every kind of head must do. Each runs on a shipped bundle of its kind, or else on the toy's trunk and graphs."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

import handful
from handful.bundle import read_bundle
from handful.heads import KINDS
from handful.heads.recall import RecallHead
from handful.images.decoder import decode
from handful.inputs import Source
from tests import toy

ROOT = Path(__file__).parents[3]
SHIPPED = {read_bundle(ROOT / "models" / name).manifest.head.kind: name for name in ("fast", "detail")}
PHOTOS = ROOT / "examples/clothing/support"


@pytest.fixture(scope="module", params=KINDS)
def task(request, tmp_path_factory):
    """A model, a support of features, and targets: one more of each class."""
    kind, ways = request.param, KINDS[request.param].most_ways or 3
    if kind in SHIPPED:
        model = handful.load(SHIPPED[kind], "cpu")
        photos = {label: Image.open(PHOTOS / label / "1.jpg") for label in ("dress", "hat", "shoes")[:ways]}
        images = {label: [ImageOps.crop(photo, border) for border in (4, 8)] for label, photo in photos.items()}
    else:
        model = handful.load(toy.write_bundle(tmp_path_factory.mktemp("heads") / kind, head=kind), "cpu")
        images = toy.support(toy.CLASSES[:ways], shots=4)
    assert type(model.pipeline.head) is (RecallHead if model.pipeline.bundle.manifest.outputs.recall else KINDS[kind])
    support = {label: model.embed(examples[1:]) for label, examples in images.items()}
    return model, support, [examples[0] for examples in images.values()]


def test_it_gives_probabilities_and_finds_each_class(task):
    model, support, targets = task
    result = model.adapt_and_predict(support, targets)
    assert result.labels == list(support)
    assert_allclose(result.probabilities.sum(1), 1, atol=1e-5)
    assert result.unknown is None or ((result.unknown >= 0) & (result.unknown <= 1)).all()
    assert all(result.nearest)


def test_neither_the_order_of_the_targets_nor_their_copies_matter(task):
    model, support, targets = task
    once, again = (model.adapt_and_predict(support, pile) for pile in (targets, targets[::-1] + targets))
    assert_allclose(again.probabilities[len(targets) :], once.probabilities, atol=1e-6)


def test_without_transduction_a_target_is_scored_as_if_alone(task):
    model, support, targets = task
    together, alone = (model.adapt_and_predict(support, pile, transductive=False) for pile in (targets, targets[:1]))
    assert_allclose(alone.probabilities[0], together.probabilities[0], atol=1e-5)
    assert model.adapt_and_predict(support, targets).labels_before_critic == together.labels


def test_an_example_is_its_own_class_and_a_pile_may_be_all_skipped(task):
    model, support, _ = task
    label, examples = list(support.items())[-1]
    assert (row := model.adapt_and_predict(support, examples[0])[0]).label == label and row.confidence == 1
    skipped = model.adapt_and_predict(support, [b"no image"], on_error="skip")
    assert skipped.labels == [None] and skipped.probabilities.shape == (1, len(support))


def test_a_saved_classifier_and_an_export_answer_alike(task, tmp_path):
    model, support, targets = task
    expected = model.adapt_and_predict(support, targets, transductive=False).probabilities
    classifier = model.adapt(bytes(model.adapt(support)))
    assert_allclose(classifier.predict(targets, transductive=False).probabilities, expected, atol=1e-6)
    try:
        classifier.export_onnx(tmp_path / "c.onnx")
    except handful.TaskError as error:
        assert "cannot be exported" in str(error) and "as_onnx" not in vars(type(model.pipeline.head))
        return
    encoder, settings = model.pipeline.encoder, model.pipeline.settings
    pixels = np.stack([decode(Source("", target), encoder.size, settings) for target in targets])
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx", providers=["CPUExecutionProvider"])
    assert_allclose(session.run(["probabilities"], {"pixels": pixels})[0], expected, atol=1e-3)


def test_a_kind_that_is_not_known_is_refused_by_name(tmp_path):
    with pytest.raises(handful.ModelError, match=r"kind 'newer'.*upgrade"):
        handful.load(toy.write_bundle(tmp_path / "model", head="newer"))
