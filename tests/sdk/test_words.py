"""Classes from words, with the shipped model on real photos."""

import json
import pickle
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import onnxruntime
import pytest

import handful
from handful import TaskError, Text
from handful.bundle.words import read_words
from handful.encoders import text
from handful.heads import words
from handful.inputs import read_targets
from tests import toy
from tests.clothes import FOLDER, NAMES, NONSENSE, TRUTH, accuracy, accurate, example, examples, named, pile

FIXTURE = Path(__file__).parents[1] / "fixtures/classifier-v3.handful"
JAPANESE = ["ワンピース", "帽子", "靴", "Tシャツ", "ズボン"]


def beside_examples(names):
    return {name: [words, examples()[name]] for name, words in named(names).items()}


def mixed():
    """Two classes have words, one has an image, and two have both."""
    return beside_examples(NAMES) | {"dress": Text("dress"), "hat": Text("hat"), "shoes": examples()["shoes"]}


@pytest.mark.parametrize("names", [NAMES, JAPANESE], ids=["English", "Japanese"])
def test_names_alone_label_a_pile_and_know_how_well(names, caplog):
    result = accurate().adapt_and_predict(named(names), pile())
    assert accuracy(result) > 0.9
    assert abs(result.confidence.mean() - accuracy(result)) < 0.15
    assert result.nearest == [[names[NAMES.index(label)]] for label in result.labels]
    assert not caplog.messages


def test_meaningless_names_give_low_confidence_and_ask_for_examples(caplog):
    assert accurate().adapt_and_predict(named(NONSENSE), pile()).confidence.mean() < 0.35
    classifier = accurate().adapt(named(NONSENSE))
    for _ in range(2):
        classifier.predict(pile())
    assert ["add an example image to each class" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize("names", [NONSENSE, [*NAMES[1:], NAMES[0]]], ids=["meaningless", "shuffled"])
def test_examples_overrule_useless_names(names):
    alone = accurate().adapt_and_predict(examples(), pile())
    assert accuracy(accurate().adapt_and_predict(beside_examples(names), pile())) >= accuracy(alone) - 1 / len(alone)


def test_classes_that_the_pile_lacks_take_nothing():
    trousers = pile()[[name for name, label in TRUTH.items() if label == "trousers"]]
    assert set(accurate().adapt_and_predict(named(), trousers).labels) == {"trousers"}


def test_classes_may_differ_in_what_they_have():
    result = accurate().adapt_and_predict(mixed(), pile())
    assert (result.classes, accuracy(result) > 0.9) == (NAMES, True)
    assert accurate().adapt_and_predict(mixed(), examples()["shoes"]).probabilities.tolist() == [[0, 0, 1, 0, 0]]


def test_neither_the_order_of_the_classes_nor_that_of_the_pile_matters():
    forward = accurate().adapt_and_predict(mixed(), pile())
    backward = accurate().adapt_and_predict(dict(reversed(mixed().items())), pile()[::-1])
    np.testing.assert_allclose(backward.probabilities[::-1, ::-1], forward.probabilities, atol=1e-3)


@pytest.mark.parametrize("support", [named, mixed])
def test_without_the_pile_an_image_gets_the_same_answer_alone(support):
    classifier = accurate().adapt(support())
    together = classifier.predict(pile(), transductive=False)
    alone = classifier.predict(pile()[3], transductive=False)
    np.testing.assert_allclose(alone.probabilities[0], together.probabilities[3], atol=1e-4)
    assert together.labels == classifier.predict(pile()).labels_before_critic
    assert accuracy(together) > 0.85


def test_a_pile_past_one_run_is_answered_from_a_sample(monkeypatch):
    monkeypatch.setattr(words, "MOST_TARGETS", 15)
    assert accuracy(accurate().adapt_and_predict(mixed(), pile())) > 0.85


def test_a_kept_pile_answers_its_own_images_as_it_did_when_it_was_read():
    kept = accurate().adapt(mixed(), pile=pile()).predict(pile()[:2], transductive=False)
    read = accurate().adapt_and_predict(mixed(), pile())
    np.testing.assert_allclose(kept.probabilities, read.probabilities[:2], atol=1e-4)


def test_a_saved_classifier_keeps_its_words_and_needs_no_text_encoder(tmp_path, monkeypatch):
    classifier = accurate().adapt(named() | {"hat": [Text("hat"), example("hat")]}, pile=pile()[:20])
    classifier.save(path := tmp_path / "clothes.handful")
    assert json.loads(ZipFile(path).read("classifier.json"))["format_version"] == 3
    monkeypatch.delattr(text.TextEncoder, "vector")
    for again in (accurate().adapt(path), classifier.add(path)):
        np.testing.assert_allclose(
            again.predict(pile()).probabilities, classifier.predict(pile()).probabilities, atol=1e-4
        )
    assert classifier.remove(["dress", "hat"]).examples == {"hat": ["1.jpg"]} | {name: [name] for name in NAMES[2:]}
    with pytest.raises(TaskError, match="the text 'dress' is repeated in the classes 'dress' and 'gown'"):
        classifier.add({"gown": Text("dress")})
    assert pickle.loads(pickle.dumps(Text("a hat"))) == Text("a hat")


def test_a_classifier_of_version_3_opens_whole():
    classifier = accurate().adapt(FIXTURE)
    assert classifier.examples == {"hat": ["a hat"], 7: ["shoes", "7/1"]}
    assert classifier.predict(pile()[["03.jpg", "01.jpg"]]).labels == ["hat", 7]


@pytest.mark.parametrize("keeps_pile", [False, True], ids=["names alone", "examples and a pile"])
def test_an_export_answers_as_the_classifier_does(keeps_pile, tmp_path):
    weak = mixed() | {"dress": Text("clothes"), "hat": Text("a thing to wear")}  # So that no answer is 0 or 1.
    classifier = accurate().adapt(weak, pile=pile()[1:]) if keeps_pile else accurate().adapt(named(NONSENSE))
    classifier.export_onnx(path := tmp_path / "clothes.onnx")
    sources = read_targets([FOLDER / "target" / name for name in pile().names[:2]], accurate().pipeline.settings)
    pixels = np.stack([accurate().pipeline.encoder.decode(source) for source in sources])
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = classifier.predict(pile()[:2], transductive=False)
    probabilities, unknown = session.run(["probabilities", "unknown"], {"pixels": pixels})
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=2e-3)
    np.testing.assert_allclose(unknown, expected.unknown, atol=2e-3)


def test_one_class_needs_images(caplog):
    with pytest.raises(TaskError, match="only the class 'hat', and words can only tell classes apart"):
        accurate().adapt({"hat": Text("hat")})
    hats = pile()[[name for name, label in TRUTH.items() if label == "hat"]]
    worded = accurate().adapt({"hat": [Text("hat"), hats]}).predict(pile())
    np.testing.assert_array_equal(worded.unknown, accurate().adapt_and_predict({"hat": hats}, pile()).unknown)
    assert "the words are not used" in caplog.text


def test_a_model_without_words_names_the_one_that_has_them(toy_model):
    for support in (named(), FIXTURE):
        with pytest.raises(TaskError, match="the model default reads no words: use the model accurate"):
            toy_model.adapt_and_predict(support, toy.png("red"))


def test_features_that_lack_the_shared_space_are_refused():
    with pytest.raises(TaskError, match="embedder own cannot be matched with words: embed the images with accurate"):
        accurate().adapt_and_predict(named(), handful.Features.from_array(np.eye(3)))


def test_a_newer_words_folder_is_refused_by_name(tmp_path):
    (tmp_path / "words.json").write_text('{"format_version": 2}')
    with pytest.raises(handful.ModelError, match=r"format version 2.*upgrade handful"):
        read_words(tmp_path)
