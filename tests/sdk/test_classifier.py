import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import handful
from handful.images.decoder import decode
from handful.inputs import Source, classifier_file
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures"
TARGETS, TRUTH = toy.targets()


def with_members(classifier, changes):
    """`changes` maps a member to a function of its bytes, or to None to leave it out."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(bytes(classifier))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            if change := changes.get(name, bytes):
                new.writestr(name, change(old.read(name)))
    return file.getvalue()


@pytest.fixture
def classifier(toy_model):
    return toy_model.adapt(toy.support())


def test_a_classifier_and_its_file_answer_as_the_support_does(toy_model, toy_task, tmp_path):
    expected = toy_model.adapt_and_predict(toy_task.support, TARGETS)
    classifier, path = toy_model.adapt(toy_task.support), tmp_path / "new" / "colours.handful"
    shutil.rmtree(toy_task.support)
    classifier.save(path)
    assert (classifier.classes, classifier.model_id) == (expected.classes, expected.model_id)
    for result in (
        classifier.predict(TARGETS),
        toy_model.adapt(path).predict(TARGETS),
        toy_model.adapt_and_predict(classifier, TARGETS),
        toy_model.adapt_and_predict(str(path), TARGETS),
    ):
        assert_array_equal(result.probabilities, expected.probabilities)
    assert bytes(toy_model.adapt(path)) == path.read_bytes()


def test_integer_labels_survive_the_file(toy_model):
    support = dict(zip([3, "2", 1], toy.support().values(), strict=True))
    assert toy_model.adapt_and_predict(bytes(toy_model.adapt(support)), TARGETS).classes == [3, "2", 1]


def test_matching_features_need_no_images_and_another_trunk_does(toy_model, classifier, tmp_path):
    lean = with_members(classifier, {f"images/{number}.png": None for number in range(9)})
    assert toy_model.adapt_and_predict(lean, TARGETS).labels == TRUTH
    other = handful.load(toy.write_bundle(tmp_path / "larger", size=32))
    assert other.adapt_and_predict(classifier, TARGETS).labels == TRUTH
    with pytest.raises(handful.TaskError, match="lacks its images"):
        other.adapt_and_predict(lean, TARGETS)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-4],
        lambda data: data * 2,
        lambda data: b"",
        lambda data: b"\xff" * len(data),
        lambda data: b"\x7e" * len(data),
    ],
    ids=["short", "wide", "empty", "nan", "huge"],
)
def test_damaged_features_are_computed_again(toy_model, classifier, damage):
    result = toy_model.adapt_and_predict(with_members(classifier, {"features.f32": damage}), TARGETS)
    assert_array_equal(result.probabilities, classifier.predict(TARGETS).probabilities)


def test_forged_features_reach_no_other_call(toy_model, classifier):
    def backwards(data):
        return np.frombuffer(data, "<f4").reshape(9, -1)[::-1].tobytes()

    forged = with_members(classifier, {"features.f32": backwards})
    assert toy_model.adapt_and_predict(forged, TARGETS).labels == TRUTH[::-1]
    images_only = with_members(classifier, {"features.f32": lambda data: b""})
    assert toy_model.adapt_and_predict(images_only, TARGETS).labels == TRUTH


def test_a_newer_format_is_refused_by_name(toy_model, classifier):
    newer = with_members(classifier, {"classifier.json": lambda data: json.dumps({"format_version": 4})})
    with pytest.raises(handful.TaskError, match=r"format version 4.*upgrade handful"):
        toy_model.adapt(newer)


def test_a_file_of_version_1_still_opens(toy_model):
    result = toy_model.adapt_and_predict(FIXTURES / "classifier-v1.handful", TARGETS)
    assert result.labels == ["bleu ciel", "bleu ciel", 2, 2, "red", "red"]


def test_saving_replaces_a_classifier_and_no_other_file(toy_model, classifier, tmp_path):
    toy_model.adapt(toy.support(shots=1)).save(tmp_path / "a.handful")
    classifier.save(tmp_path / "a.handful")
    assert (tmp_path / "a.handful").read_bytes() == bytes(classifier)
    photo = toy.write(tmp_path / "photo.png", TARGETS[0])
    for path in (photo, tmp_path, photo / "a.handful"):
        with pytest.raises(handful.OutputError):
            classifier.save(path)
    assert photo.read_bytes() == TARGETS[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.handful", "photo.png"]


def test_adding_embeds_only_the_new_images_and_equals_adapting_to_all(toy_model, classifier, decoded, monkeypatch):
    more = {"red": [toy.png("red", 77)], "yellow": [toy.png("yellow")]}
    shrunk, frame = [], classifier_file.frame
    monkeypatch.setattr(classifier_file, "frame", lambda one, *rest: shrunk.append(one.name) or frame(one, *rest))
    larger = classifier.add(more)
    assert set(decoded) == set(shrunk) == {"red/3", "yellow/0"}
    assert larger.examples == classifier.examples | {
        "red": ["red/0", "red/1", "red/2", "red/3"],
        "yellow": ["yellow/0"],
    }
    assert classifier.classes == list(toy.CLASSES)
    everything = toy.support()
    everything |= {"red": everything["red"] + more["red"], "yellow": more["yellow"]}
    assert bytes(larger) == bytes(toy_model.adapt(everything))
    assert_array_equal(
        larger.predict(TARGETS).probabilities, toy_model.adapt(everything).predict(TARGETS).probabilities
    )


def test_an_added_file_never_takes_the_name_of_another(classifier, tmp_path):
    for folder in "ab":
        classifier = classifier.add(
            [toy.write(tmp_path / folder / "x.png", toy.png("red", ord(folder)))], labels=["red"]
        )
    assert classifier.examples["red"][3:] == ["x.png", "x (2).png"]


def test_removing_embeds_nothing_and_a_class_goes_with_its_last_example(toy_model, classifier, decoded):
    smaller = classifier.remove(classifier.examples["green"]).remove("red/0")
    assert not decoded
    assert smaller.examples == {"blue": ["blue/0", "blue/1", "blue/2"], "red": ["red/1", "red/2"]}
    expected = toy_model.adapt_and_predict({"blue": toy.support()["blue"], "red": toy.support()["red"][1:]}, TARGETS)
    assert_array_equal(smaller.predict(TARGETS).probabilities, expected.probabilities)
    with pytest.raises(handful.TaskError, match="no example called 'red/0'"):
        smaller.remove(["red/0"])
    assert smaller.remove(smaller.examples["red"]).classes == ["blue"]
    with pytest.raises(handful.TaskError, match="no images"):
        smaller.remove(smaller.examples["red"] + smaller.examples["blue"])


def test_without_its_images_a_classifier_is_tied_to_its_embedder(toy_model, toy_models, classifier, tmp_path):
    classifier.save(path := tmp_path / "lean.handful", images=False)
    assert zipfile.ZipFile(path).namelist() == ["classifier.json", "features.f32"]
    again = toy_model.adapt(path)
    assert_array_equal(again.predict(TARGETS).probabilities, classifier.predict(TARGETS).probabilities)
    assert handful.load(toy_models / "other").adapt_and_predict(path, TARGETS).labels == TRUTH
    grown = again.add({"yellow": toy.png("yellow")})
    assert toy_model.adapt_and_predict(bytes(grown), toy.png("yellow", 1)).labels == ["yellow"]

    other = handful.load(toy.write_bundle(tmp_path / "larger", size=32))
    with pytest.raises(
        handful.TaskError, match=f"{toy_model.embed(TARGETS).embedder}.*{other.embed(TARGETS).embedder}"
    ):
        other.adapt(path)
    with pytest.raises(handful.TaskError, match="its features are damaged"):
        toy_model.adapt(with_members(again, {"features.f32": lambda data: data[:-36]}))


def test_a_model_without_a_trunk_cannot_leave_its_images_out(tmp_path):
    classifier = handful.load(toy.write_bundle(tmp_path / "pixels", trunk=False)).adapt(toy.support())
    with pytest.raises(handful.TaskError, match="has no trunk"):
        classifier.save(tmp_path / "lean.handful", images=False)
    assert not (tmp_path / "lean.handful").exists()


@pytest.mark.parametrize("scale", [1, -1], ids=["whole trunk", "damaged trunk"])
def test_the_first_releases_images_are_embedded_again(toy_model, classifier, decoded, scale):
    def as_released(data):
        return json.dumps({key: value for key, value in json.loads(data).items() if key != "embedder_record"})

    changes = {"classifier.json": as_released, "features.f32": lambda data: (scale * np.frombuffer(data, "<f4")).data}
    assert toy_model.adapt_and_predict(with_members(classifier, changes), TARGETS).labels == TRUTH
    assert len([name for name in decoded if "/" in name]) == 9


def test_another_spelling_of_a_class_is_added_to_that_class(toy_model):
    classifier = toy_model.adapt({"sky blue": toy.png("blue"), 1: toy.png("red")})
    assert classifier.add({"sky\N{NO-BREAK SPACE}blue": toy.png("blue", 1)}).classes == ["sky blue", 1]
    with pytest.raises(handful.TaskError, match="read the same as text"):
        classifier.add({"1": toy.png("red", 1)})


def test_namesakes_are_removed_one_by_one(toy_model, toy_task):
    classifier = toy_model.adapt({label: toy_model.embed(toy_task.support / label) for label in ("blue", "red")})
    assert classifier.examples["red"] == ["0 (2).png", "1 (2).png", "2 (2).png"]
    assert classifier.remove("0.png").examples == classifier.examples | {"blue": ["1.png", "2.png"]}


@pytest.mark.parametrize("as_features", [False, True])
def test_a_picture_that_is_added_to_another_class_moves(toy_model, toy_task, tmp_path, as_features):
    toy_model.adapt(toy_task.support).save(tmp_path / "saved.handful")
    copy = toy.write(tmp_path / "copy.png", (toy_task.support / "blue/0.png").read_bytes())
    corrected = toy_model.adapt(tmp_path / "saved.handful").add({"red": toy_model.embed(copy) if as_features else copy})
    assert {label: len(names) for label, names in corrected.examples.items()} == {"blue": 2, "green": 3, "red": 4}
    assert corrected.predict(copy).labels == ["red"]


def test_examples_of_no_class_teach_unknown_here_and_in_the_export(toy_model, tmp_path):
    support, (targets, truth) = toy.support(), toy.targets()
    plain = toy_model.adapt_and_predict(support, targets, transductive=False)
    classifier = toy_model.adapt({"blue": support["blue"], "_none_of_these": support["green"], "red": support["red"]})
    result = classifier.predict(targets, transductive=False)
    assert (classifier.classes, result.classes, len(classifier.none_of_these)) == (["blue", "red"],) * 2 + (3,)
    assert (result.unknown > 0.5).tolist() == [label == "green" for label in truth]
    assert 1 - result.unknown == pytest.approx((1 - plain.unknown) * (1 - plain.probabilities[:, 1]), abs=1e-6)

    classifier.export_onnx(tmp_path / "c.onnx")
    pixels = np.stack([decode(Source("", image), toy.SIZE, toy_model.pipeline.settings) for image in targets])
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx", providers=["CPUExecutionProvider"])
    probabilities, unknown = session.run(["probabilities", "unknown"], {"pixels": pixels})
    assert probabilities == pytest.approx(result.probabilities, abs=1e-5)
    assert unknown == pytest.approx(result.unknown, abs=1e-5)
