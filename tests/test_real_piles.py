"""The default model on what people bring: their own vectors, piles of any size, deep images and colours."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import handful
from handful.core.records import TrunkOutput
from handful.core.settings import Settings
from handful.heads.sets import SetHead
from handful.images.decoder import frame
from handful.inputs import Source, read_support
from handful_training.data.episodes import episodes
from tests.live_server import live_server
from tests.test_shipped_models import SUPPORT, TARGET, TRUTH, examples, load

DIGITS, VALUES = load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def model():
    return load("default")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        live_server(tmp_path_factory.mktemp("server"), HANDFUL_DEVICE="cpu") as server,
        handful.Client(server.url) as each,
    ):
        yield each


@pytest.fixture(scope="module")
def digits():
    return handful.Features.from_array(DIGITS, embedder="pixels")


def share_right(result, truth):
    return np.mean(np.array(result.labels) == truth)


def test_own_vectors_are_labelled_better_than_by_logistic_regression(model, digits):
    ours, theirs = [], []
    for start in range(0, 1500, 100):
        shown = start + np.unique(VALUES[start:], return_index=True)[1]
        asked = np.setdiff1d(np.arange(start, start + 300), shown)
        result = model.adapt_and_predict(digits[shown], digits[asked], labels=VALUES[shown])
        ours.append(share_right(result, VALUES[asked]))
        theirs.append(LogisticRegression().fit(DIGITS[shown], VALUES[shown]).score(DIGITS[asked], VALUES[asked]))
    assert np.mean(ours) > np.mean(theirs) + 0.03


def test_the_critic_does_no_harm_on_vectors_of_few_dimensions(model, digits):
    gains = []
    for task in episodes([np.flatnonzero(n == VALUES) for n in range(10)], 3, "skewed", ways=10, targets=200, count=8):
        result = model.adapt_and_predict(digits[task.support], digits[task.target], labels=task.support_labels)
        before = np.mean(np.array(result.labels_before_critic) == task.target_labels)
        gains.append(share_right(result, task.target_labels) - before)
    assert np.mean(gains) > -0.01


def test_own_vectors_give_one_answer_in_any_unit_from_a_file_and_from_a_server(model, client, digits, tmp_path):
    expected = model.adapt_and_predict(digits[:20], digits[20:80], labels=VALUES[:20])
    tiny = handful.Features.from_array(DIGITS[:80] / 1024)
    digits[:80].save(tmp_path / "own.features")
    for engine, own in [
        (model, tiny),
        (model, handful.Features.load(tmp_path / "own.features")),
        (client, digits[:80]),
    ]:
        result = engine.adapt_and_predict(own[:20], own[20:], labels=VALUES[:20])
        np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=1e-4)
    model.adapt(digits[:20], labels=VALUES[:20]).save(tmp_path / "own.handful")
    again = model.adapt_and_predict(tmp_path / "own.handful", digits[20:80])
    np.testing.assert_allclose(again.probabilities, expected.probabilities, atol=1e-6)


def test_the_gates_find_the_output_that_follows_the_labels(model):
    noise = np.random.default_rng(0).normal(size=(300, 3, 64))
    own = handful.Features.from_array({"pixels": DIGITS[:300]} | {f"noise{n}": noise[:, n] for n in range(3)})
    assert share_right(model.adapt_and_predict(own[:100], own[100:], labels=VALUES[:100]), VALUES[100:300]) > 0.85


@pytest.mark.parametrize(
    ("vectors", "names", "cause"),
    [
        (np.ones(4), None, "a row for each image"),
        (np.ones((2, 3, 4)), None, r"shape \(2, 3, 4\)"),
        (np.ones((0, 4)), None, "a row for each image"),
        ([[1, 2], [3]], None, "must be numbers"),
        ({}, None, "must be numbers"),
        ({"a": np.ones((2, 3)), "b": np.ones((3, 3))}, None, "a row for each image"),
        ([[1, np.nan]], None, "finite"),
        (np.ones((2, 3)), ["one"], "1 names for 2 vectors"),
    ],
)
def test_bad_vectors_are_refused_with_the_cause(vectors, names, cause):
    with pytest.raises(handful.TaskError, match=cause):
        handful.Features.from_array(vectors, names)


def test_own_vectors_do_not_mix_with_images_or_another_embedder(model, digits, tmp_path):
    classifier = model.adapt(digits[:10], labels=VALUES[:10])
    narrower = handful.Features.from_array(DIGITS[:3, :9], embedder="pixels")
    for target in (TARGET, handful.Features.from_array(DIGITS[:3], embedder="other"), narrower):
        with pytest.raises(handful.TaskError, match=r"embedder|damaged"):
            classifier.predict(target)
    with pytest.raises(handful.TaskError, match="cannot run on an image"):
        classifier.export_onnx(tmp_path / "own.onnx")
    with pytest.raises(handful.LimitError, match="50 outputs"):
        model.adapt(handful.Features.from_array(dict.fromkeys(range(50), DIGITS[:4])), labels=[0, 0, 1, 1])


def test_the_answer_does_not_jump_where_the_pile_outgrows_the_critics_sample(model, digits):
    classifier, most = model.adapt(digits[:20], labels=VALUES[:20]), 512
    at, past, far = (classifier.predict(digits[20 : 20 + size]) for size in (most, most + 1, 1700))
    assert np.abs(past.probabilities[:most] - at.probabilities).max(1).mean() < 0.01
    assert share_right(far, VALUES[20:1720]) > np.mean(np.array(far.labels_before_critic) == VALUES[20:1720])


def test_a_critic_that_keeps_no_fit_reads_a_large_pile_in_passes(model):
    head = SetHead(model.pipeline.bundle, model.pipeline.device, Settings(), ())
    head = head.reading((TrunkOutput(name="pixels", width=64),), is_own_network=False)
    rows = DIGITS.astype(np.float32)
    scores = head.predict(head.adapt(rows[:20], VALUES[:20].tolist()), rows[20:620])
    assert (np.abs(scores.after - scores.before).max(1) > 0).all()
    assert np.mean(scores.after.argmax(1) == VALUES[20:620]) > 0.7


def test_lone_images_gain_from_a_pile_of_others(model, digits):
    plain = model.adapt(digits[:10], labels=VALUES[:10])
    taught = model.adapt(plain, pile=digits[10:400])
    before, after = (each.predict(digits[400:800], transductive=False) for each in (plain, taught))
    assert share_right(after, VALUES[400:800]) > share_right(before, VALUES[400:800]) + 0.03
    np.testing.assert_allclose(taught.predict(digits[400]).probabilities[0], after.probabilities[0], atol=1e-5)


def test_an_image_of_the_kept_pile_is_answered_alone_as_it_was_in_the_pile(model, digits):
    plain, pile = model.adapt(digits[:10], labels=VALUES[:10]), digits[10:200]
    alone = model.adapt(plain, pile=pile).predict(pile, transductive=False)
    np.testing.assert_allclose(alone.probabilities, plain.predict(pile).probabilities, atol=1e-6)


@pytest.fixture(scope="module")
def taught(model):
    return model.adapt({label: images[:1] for label, images in examples().items()}, pile=sorted(TARGET.iterdir())[6:])


def test_the_pile_is_kept_in_files_copies_edits_and_on_a_server(model, client, taught, tmp_path):
    lone, firsts = sorted(TARGET.iterdir())[:6], {label: images[:1] for label, images in examples().items()}
    expected = taught.predict(lone, transductive=False).probabilities
    assert np.abs(expected - model.adapt(firsts).predict(lone, transductive=False).probabilities).max() > 0.01
    taught.save(tmp_path / "small.handful", images=False)
    copies = [
        model.adapt(bytes(taught)),
        model.adapt(tmp_path / "small.handful"),
        pickle.loads(pickle.dumps(taught)),
        (more := taught.add({"hat": [SUPPORT / "hat" / examples()["hat"][1].name]})).remove(more.examples["hat"][1]),
        client.adapt(taught),
        client.adapt(firsts, pile=sorted(TARGET.iterdir())[6:]),
    ]
    for each in copies:
        np.testing.assert_allclose(each.predict(lone, transductive=False).probabilities, expected, atol=1e-4)


def test_an_export_keeps_the_pile(model, taught, tmp_path):
    lone = sorted(TARGET.iterdir())[3:9]  # The last three are in the pile.
    taught.export_onnx(tmp_path / "taught.onnx")
    pixels = np.stack([model.pipeline.encoder.decode(Source(path.name, path)) for path in lone])
    probabilities, unknown = onnxruntime.InferenceSession(tmp_path / "taught.onnx").run(None, {"pixels": pixels})
    expected = taught.predict(lone, transductive=False)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-3)
    np.testing.assert_allclose(unknown, expected.unknown, atol=1e-3)


@pytest.mark.parametrize("name", ["fast", "sca"])
def test_another_model_still_takes_a_classifier_with_a_pile(name, taught, caplog):
    result = load(name).adapt_and_predict(taught, TARGET)
    assert share_right(result, [TRUTH[name] for name in result.names]) > 0.6
    assert "not used" in caplog.text


def test_only_a_classifier_with_a_pile_needs_the_newer_format(model, taught):
    for classifier, version in ((model.adapt(SUPPORT), 1), (taught, 2)):
        assert (
            f'"format_version": {version}'
            in zipfile.ZipFile(io.BytesIO(bytes(classifier))).read("classifier.json").decode()
        )


def thermal(rng, kelvin):
    """A warm patch anywhere on a noisy ground, in hundredths of a kelvin."""
    y, x = np.mgrid[:240, :320] - rng.uniform(70, 170, (2, 1, 1))
    values = 100 * (kelvin + rng.normal(0, 0.5) + 5 * np.exp(-(x**2 + y**2) / rng.uniform(900, 2500)))
    tifffile.imwrite(file := io.BytesIO(), rng.normal(values, 8).astype(np.uint16))
    return file.getvalue()


@pytest.fixture(scope="module")
def frames():
    rng, kelvins = np.random.default_rng(0), np.tile([295, 305, 315], 10)
    return [thermal(rng, kelvin) for kelvin in kelvins], kelvins


def test_frames_that_differ_only_in_temperature_are_told_apart_everywhere(model, client, frames, tmp_path):
    files, kelvins = frames
    classifier = model.adapt(files[:9], labels=kelvins[:9])
    assert share_right(classifier.predict(files[9:]), kelvins[9:]) >= 0.95
    served = client.adapt_and_predict(files[:9], files[9:], labels=kelvins[:9])
    np.testing.assert_allclose(served.probabilities, classifier.predict(files[9:]).probabilities, atol=1e-5)
    assert share_right(load("fast").adapt_and_predict(classifier, files[9:]), kelvins[9:]) >= 0.95

    classifier.export_onnx(tmp_path / "thermal.onnx")
    read = [frame(Source("frame", file), 196, Settings()) for file in files[9:12]]
    inputs = {"pixels": np.stack([each.pixels for each in read]), "level": np.float32([each.level for each in read])}
    probabilities, _ = onnxruntime.InferenceSession(tmp_path / "thermal.onnx").run(None, inputs)
    np.testing.assert_allclose(
        probabilities, classifier.predict(files[9:12], transductive=False).probabilities, atol=1e-3
    )


def test_the_level_is_the_mean_and_the_white_of_a_stretched_image_and_zero_for_a_photo(model, frames):
    values, photo = tifffile.imread(io.BytesIO(frames[0][0])), np.asarray(Image.open(TARGET / "01.jpg"))
    levels = np.sinh(model.embed([frames[0][0], photo, photo / 255]).outputs["level"])
    np.testing.assert_allclose(levels, [[values.mean(), values.max()], [0, 0], [0, 0]], rtol=1e-3)


def test_the_colour_output_is_the_root_of_a_histogram(model):
    halves = np.zeros((196, 196, 3), np.uint8)
    halves[:48], halves[48:] = (255, 0, 51), (0, 102, 255)
    expected = np.histogramdd(halves.reshape(-1, 3), 6, [(-25.5, 280.5)] * 3)[0].ravel() / 196**2
    np.testing.assert_allclose(model.embed([halves]).outputs["colour.whole"][0] ** 2, expected, atol=1e-4)


def test_a_stored_classifier_of_version_2_opens_with_its_pile(model):
    file = Path(__file__).parent / "fixtures/classifier-v2.handful"
    classifier, asked = model.adapt(file), np.flatnonzero(VALUES[:100] < 3)
    assert classifier.examples == {label: [f"{label}/0"] for label in ("zero", "one", "two")}
    assert len(read_support(bytes(classifier), Settings()).pile) == np.sum(VALUES[3:40] < 3)
    result = classifier.predict(handful.Features.from_array(DIGITS[asked], embedder="digits"), transductive=False)
    assert share_right(result, np.array(classifier.classes)[VALUES[asked]]) > 0.6
