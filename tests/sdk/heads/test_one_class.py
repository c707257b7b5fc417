import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import handful
from handful.core.records import TrunkOutput
from handful.heads.alarm import FALSE_ALARMS, margin
from handful.heads.one_class import fit_one_class
from tests import toy

GOOD = toy.support(["red"], shots=8)
TARGETS, TRUTH = toy.targets(["red", "blue"], each=3)


def test_every_label_is_the_class_and_unknown_is_the_answer(toy_model):
    result = toy_model.adapt_and_predict(GOOD, [*TARGETS, GOOD["red"][2], b"junk"], on_error="skip")
    assert result.labels == ["red"] * 7 + [None]
    assert_array_equal(result.probabilities[:7], 1)
    assert list(result.unknown[:6] > 0.5) == [colour != "red" for colour in TRUTH]
    assert (result.unknown[6], result.nearest[6][0], result.maps) == (0, "red/2", None)
    assert "8 targets: 3 unlike red, with unknown above 0.5, 1 skipped" in str(result)


def test_the_distance_is_what_ridge_regression_cannot_rebuild(toy_model):
    examples, targets = (toy_model.embed(images).vectors.astype(float) for images in (GOOD["red"], TARGETS))
    penalty = 1e-4 + 0.1 * (1 - examples @ examples.T).sum() / (8 * 7)

    def log_distance(vector, others):
        likeness = others @ vector
        return np.log(
            1 + penalty - likeness @ np.linalg.solve(others @ others.T + penalty * np.eye(len(others)), likeness)
        )

    held_out = np.array([log_distance(examples[row], np.delete(examples, row, 0)) for row in range(8)])
    excess = np.array([log_distance(target, examples) for target in targets]) - held_out.mean()
    odds = 19 ** (excess / margin(8, 8 * held_out.var(), 0.2) - 1)
    assert_allclose(toy_model.adapt_and_predict(GOOD, TARGETS).unknown, odds / (1 + odds), atol=1e-4)


@pytest.mark.parametrize("shots", [2, 4, 16])
def test_few_good_images_pass_one_half(toy_model, shots):
    good, random = toy_model.embed(toy.support(["red"], shots=100)["red"]), np.random.default_rng(0)
    alarms = [
        toy_model.adapt_and_predict({"red": good[order[:shots]]}, good[order[shots:]]).unknown > 0.5
        for order in (random.permutation(100) for _ in range(20))
    ]
    assert FALSE_ALARMS / 20 < np.mean(alarms) < 2 * FALSE_ALARMS


def test_copies_and_order_change_nothing(toy_model):
    expected = toy_model.adapt_and_predict(GOOD, TARGETS).unknown
    repeated = toy_model.adapt_and_predict({"red": GOOD["red"][::-1] * 2}, TARGETS[::-1], transductive=False)
    assert_allclose(repeated.unknown[::-1], expected, atol=1e-4)


def test_one_example_ranks_the_targets_and_says_that_it_does_no_more(toy_model, caplog):
    unknown = toy_model.adapt_and_predict({"red": GOOD["red"][:1] * 2}, TARGETS).unknown
    assert unknown[:3].max() < unknown[3:].min()
    assert "only ranks the targets" in caplog.text


def test_a_saved_classifier_and_its_export_answer_alike(toy_model, tmp_path):
    images = [toy.pixels(colour, seed, (toy.SIZE, toy.SIZE)) for colour in ("red", "blue") for seed in range(7)]
    expected = toy_model.adapt_and_predict({"red": images[:5]}, images).unknown
    toy_model.adapt({"red": images[:4]}).add({"red": images[4]}).save(tmp_path / "red.handful")
    classifier = toy_model.adapt(tmp_path / "red.handful")
    assert_array_equal(classifier.predict(images).unknown, expected)
    classifier.export_onnx(tmp_path / "red.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "red.onnx", providers=["CPUExecutionProvider"])
    probabilities, unknown = session.run(["probabilities", "unknown"], {"pixels": np.array(images)})
    assert_array_equal(probabilities, np.ones((14, 1)))
    assert_allclose(unknown, expected, atol=1e-4)


def test_a_model_without_unknown_gains_it_and_one_without_a_trunk_refuses(tmp_path):
    plain = handful.load(toy.write_bundle(tmp_path / "plain", extras=False))
    assert plain.adapt_and_predict(GOOD, TARGETS).unknown.shape == (6,)
    with pytest.raises(handful.TaskError, match="needs two or more classes"):
        handful.load(toy.write_bundle(tmp_path / "bare", trunk=False)).adapt(GOOD)


def test_a_folder_that_wraps_the_classes_is_pointed_out(toy_model, tmp_path, caplog):
    toy.write_task(tmp_path)
    (tmp_path / "support").rename(toy.write(tmp_path / "outer" / ".hidden", b"").parent / "colours")
    assert toy_model.adapt(tmp_path / "outer").classes == ["colours"]
    assert "is read as one class" in caplog.text and "'colours'" in caplog.text


@pytest.mark.parametrize("count", [3, 12, 60])
def test_the_fit_is_ridge_regression_whichever_way_it_is_factorised(count):
    features = np.random.default_rng(count).normal(1, size=(count, 16))
    state = fit_one_class(features, range(count), [TrunkOutput(name="all", width=16)])
    vectors, penalty = state["state.examples"].T.astype(float), state["state.whole"] - 1
    inverse = np.linalg.inv(vectors @ vectors.T + penalty * np.eye(count))
    np.testing.assert_allclose(state["state.basis"] @ state["state.basis"].T, vectors.T @ inverse @ vectors, atol=1e-4)
    assert state["state.usual"] == pytest.approx(-np.log(inverse.diagonal()).mean(), abs=1e-4)
