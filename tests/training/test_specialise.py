"""`handful-train specialise`, on the real default model and the real pretrained network."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from transformers import ResNetConfig, ResNetModel

import handful
from handful.bundle import read_bundle
from handful.bundle.trunk import joined_graph
from handful.inputs import Source
from handful_training.data.sets import ImageSet
from handful_training.parts.layers import GAIN
from handful_training.runs.stored_learner import stored_learner
from handful_training.specialising import archive as archives
from handful_training.specialising import course, head, specialise
from handful_training.specialising.archive import Archive, read_archive, split_archive
from handful_training.specialising.augmentation import harmless_changes
from handful_training.specialising.joining import graph_with
from handful_training.specialising.network import SmallNetwork, halved
from handful_training.specialising.supervised import CosineLoss, train_network
from handful_training.specialising.verdict import Comparison, Verdict

CPU, LETTERS = torch.device("cpu"), "FJPR"


def letter(character, rng, size=64):
    """Of any shade, size, place and slant."""
    image = Image.new("RGB", (size, size), tuple(rng.integers(130, 256, 3).tolist()))
    font, place = ImageFont.load_default(rng.uniform(0.5, 0.8) * size), rng.uniform(0.42, 0.58, 2) * size
    ImageDraw.Draw(image).text(tuple(place), character, tuple(rng.integers(0, 90, 3).tolist()), font, "mm")
    noisy = np.asarray(image.rotate(rng.uniform(-10, 10), fillcolor=image.getpixel((0, 0)))) + rng.normal(
        0, 12, (size, size, 1)
    )
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def write_letters(folder, letters=LETTERS, images=13, seed=0):
    rng = np.random.default_rng(seed)
    for character in letters:
        (folder / character).mkdir(parents=True)
        for number in range(images):
            letter(character, rng).save(folder / character / f"{number}.png")
    return folder


def archive_of(pixels, labels, bursts=None):
    bursts = np.arange(len(labels)) if bursts is None else bursts
    return Archive(ImageSet("archive", {}), torch.empty(0), pixels, np.asarray(labels), bursts, "")


def comparison(gain, interval, subject="new classes"):
    return Comparison(subject=subject, method="", default=50, specialised=50 + gain, interval=interval)


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    return write_letters(tmp_path_factory.mktemp("archives") / "letters")


@pytest.fixture(scope="module")
def default():
    return handful.load("default", "cpu", cache=True)


@pytest.fixture(scope="module")
def specialised(letters, tmp_path_factory):
    """Stopped in mid-training and resumed. So short a run need not pay, so it is told that it did."""
    out, save, compare = tmp_path_factory.mktemp("bundles") / "letters", course.Course.save, specialise.compare
    seen = SimpleNamespace()

    def save_and_stop(self):
        save(self)
        seen.stages = self.findings.stages
        if self.is_done(specialise.TUNING) and not hasattr(seen, "left"):
            raise KeyboardInterrupt

    def compare_and_pay(*arguments):
        seen.verdict = compare(*arguments)
        return Verdict(comparisons=[comparison(9, 1)])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(course.Course, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            specialise.specialise(letters, out, minutes=0, device="cpu")
        seen.left = sorted(path.name for path in out.iterdir())
        patch.setattr(specialise, "compare", compare_and_pay)
        patch.setattr(specialise, "harmless_changes", None)
        patch.setattr("handful_training.specialising.verdict.NEW_CLASS_TASKS", 10)
        specialise.specialise(letters, out, minutes=0, device="cpu")
    return SimpleNamespace(folder=out, model=handful.load(out, "cpu", cache=True), **vars(seen))


def test_a_stopped_run_leaves_no_bundle_and_resumes_without_repeating_a_stage(specialised, default):
    assert specialised.left == [course.CHECKPOINT_FILE]
    assert not list(specialised.folder.glob(".*"))
    assert [stage.updates for stage in specialised.stages.values()] == [course.LEAST_UPDATES] * 5
    ours, general = (model.pipeline.head.host_weights for model in (specialised.model, default))
    for name in ("backbone.gates.read.weight", "critic.first_state.weight"):
        assert 0 < np.abs(ours[name] - general[name]).max() < 0.01
    assert "It paid, on new classes." in (specialised.folder / "README.md").read_text()


def test_the_first_fit_hardly_reads_a_network_that_knows_the_examples_by_heart(specialised):
    weights = specialised.model.pipeline.head.host_weights
    priors = GAIN * weights["backbone.reader.embeddings"][-2:] @ weights["backbone.view_prior.weight"].T
    np.testing.assert_allclose(priors, [[-head.DISCOUNT, 0, 0]] * 2, atol=1)  # Untrained views start at 0.


def test_the_comparison_has_held_out_images_and_classes(specialised):
    own, new = specialised.verdict.comparisons
    assert own.method == "12 images, labelled from 40 examples"
    assert new.method.startswith("2 classes")
    assert min(own.default, own.specialised, new.default, new.specialised) > 50


def test_the_bundle_labels_new_classes_without_torch_as_pytorch_does(specialised, tmp_path):
    support, target = (write_letters(tmp_path / str(seed), "AXO", 2, seed) for seed in (1, 2))
    program = (
        "import sys; sys.modules['torch'] = None; import handful;"
        "print(handful.load(sys.argv[1], 'cpu').adapt_and_predict(*sys.argv[2:]).probabilities.tolist())"
    )
    served = json.loads(subprocess.check_output([sys.executable, "-c", program, specialised.folder, support, target]))
    shown, asked = (torch.tensor(np.asarray(specialised.model.embed(each))) for each in (support, target))
    learner = stored_learner(read_bundle(specialised.folder), shown.shape[1:])
    expected = learner.predict(learner.adapt(shown, torch.eye(3).repeat_interleave(2, 0)), asked).after.softmax(1)
    np.testing.assert_allclose(served, expected.detach(), atol=1e-3)
    assert np.argmax(served, 1).tolist() == [0, 0, 1, 1, 2, 2]


def test_it_shares_features_with_the_default_model_and_exports(specialised, default, letters, tmp_path):
    model, files = specialised.model, sorted(letters.glob("*/[01].png"))
    ours, general = model.embed(files), default.embed(files)
    np.testing.assert_array_equal(np.asarray(ours)[:, : np.asarray(general).shape[1]], general)
    classifier = model.adapt(files[::2], labels=list(LETTERS))
    assert len(classifier.predict(general[1::2])) == len(default.adapt_and_predict(classifier, ours[1::2])) == 4

    classifier.export_onnx(tmp_path / "letters.onnx")
    pixels = np.stack([model.pipeline.encoder.decode(Source(file.name, file)) for file in files[1:2]])
    probabilities, _ = onnxruntime.InferenceSession(tmp_path / "letters.onnx").run(None, {"pixels": pixels})
    np.testing.assert_allclose(probabilities, classifier.predict(files[1], transductive=False).probabilities, atol=1e-3)


def test_what_did_not_pay_is_a_copy_of_the_default_and_replaces_nothing(
    handful_train, letters, default, tmp_path, monkeypatch
):
    monkeypatch.setattr(specialise.Apprentice, "tried", lambda *_: Verdict(comparisons=[comparison(-1, 2)]))
    outcome = handful_train("specialise", letters, tmp_path / "out")
    assert outcome.status == 0 and "It did not pay." in outcome.out
    copied, original = read_bundle(tmp_path / "out").manifest.files, default.pipeline.bundle.manifest.files
    assert {name for name in original if copied[name] != original[name]} == {"README.md"}
    assert "--force" in handful_train("specialise", letters, tmp_path / "out").err
    assert "holds other files" in handful_train("specialise", letters, letters).err
    with course.working_in(tmp_path / "busy"):
        assert "another command" in handful_train("specialise", letters, tmp_path / "busy").err


@pytest.mark.parametrize(
    ("gains", "is_kept", "sentences"),
    [
        ([(0, 2), (0.3, 0.2)], False, ["It did not pay."]),
        ([(4, 6), (-3, 2)], False, ["It did not pay."]),
        ([(1.5, 0.5)], True, ["It did not pay clearly", "too few classes"]),
        ([(4, 6), (-1, 2)], True, ["It did not pay clearly"]),
        ([(-4, 5), (3, 2)], True, ["It paid, on 1."]),
        ([(8, 3), (-3, 1)], True, ["It paid, on 0.", "It is worse on 1"]),
    ],
)
def test_only_a_clear_gain_is_called_one(gains, is_kept, sentences):
    verdict = Verdict(comparisons=[comparison(*gain, str(number)) for number, gain in enumerate(gains)])
    assert verdict.keeps_specialised == is_kept
    assert all(sentence in str(verdict) for sentence in sentences)
    assert ("It paid" in str(verdict)) == sentences[0].startswith("It paid")


@pytest.mark.parametrize(
    ("characters", "images", "cause"),
    [("F", 60, "only one class"), ("FJ", 10, "20 images in 2 classes"), ("ABCDEFGHIJKLMNOP", 4, "at least 5")],
)
def test_too_little_is_refused_and_leaves_nothing(handful_train, tmp_path, characters, images, cause):
    outcome = handful_train("specialise", write_letters(tmp_path / "few", characters, images), tmp_path / "out")
    assert outcome.status == 1 and cause in outcome.err and "few" in outcome.err
    assert not (tmp_path / "out").exists()


def test_an_unreadable_file_and_a_small_class_are_named_and_left_out(letters, default, tmp_path, capsys):
    folder = write_letters(shutil.copytree(letters, tmp_path / "letters"), "Z", 2)
    (folder / "F/broken.png").write_bytes((folder / "F/0.png").read_bytes()[:200])
    shutil.copy(folder / "J/3.png", folder / "J/again.png")
    read = read_archive(folder, default.pipeline, 1000)
    assert (list(read.images.classes), len(read.labels), len(set(read.bursts))) == (list(LETTERS), 53, 52)
    warnings = capsys.readouterr().err
    assert "F/broken.png" in warnings and "fewer than 5 images: Z" in warnings


def test_an_archive_of_copies_is_refused(letters, default, tmp_path):
    for character in "FJ":
        (tmp_path / character).mkdir()
        for number in range(30):
            shutil.copy(letters / character / "0.png", tmp_path / character / f"{number}.png")
    with pytest.raises(handful.TaskError, match="near-copies"):
        read_archive(tmp_path, default.pipeline, 1000)


def test_a_large_archive_is_sampled_as_evenly_as_it_can_be():
    sampled = archives._sampled({"rare": [*range(8)], "common": [*range(900)], "usual": [*range(300)]}, 208)
    assert {label: len(set(rows)) for label, rows in sampled.items()} == {"rare": 8, "usual": 100, "common": 100}


@pytest.mark.parametrize("seed", range(30))
def test_nothing_that_is_tested_has_been_trained_on_nor_has_a_near_copy(seed):
    rng = np.random.default_rng(seed)
    sizes = [5, 5, *rng.integers(1, 30, rng.integers(0, 12))]
    bursts = np.repeat(np.arange(sum(sizes)), rng.integers(1, 4, sum(sizes)))
    archive = archive_of(torch.empty(0), np.repeat(np.arange(len(sizes)), sizes)[bursts], bursts)
    split = split_archive(archive)
    assert set(np.concatenate(split)) == set(range(len(bursts)))
    assert not set(bursts[split.second]) & set(bursts[split.test_images])
    assert not set(bursts[split.first]) & set(bursts[split.tuning])
    assert not set(archive.labels[split.second]) & set(archive.labels[split.test_classes])
    assert len(set(archive.labels[split.first]) & set(archive.labels[split.tuning])) >= 2
    assert bool(len(split.test_classes)) == (sum(size >= 5 for size in sizes) >= 4)


@pytest.fixture
def upright():
    rng = np.random.default_rng(0)
    pixels = torch.stack([halved(np.asarray(letter(character, rng, 96))) for character in LETTERS * 30])
    return archive_of(pixels, [0, 1, 2, 3] * 30)


def test_letters_are_not_mirrored_unless_they_come_mirrored(upright):
    network, rows = SmallNetwork.pretrained(CPU), np.arange(120)
    assert set(harmless_changes(network, upright, rows)) <= {"lighting"}
    upright.pixels[60:] = upright.pixels[60:].flip(3)
    assert set(harmless_changes(network, upright, rows)) - {"lighting"} == {"mirroring"}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_training_brings_a_class_together(upright, device):
    torch.manual_seed(0)
    network, labels = SmallNetwork.pretrained(torch.device(device)), torch.from_numpy(upright.labels[80:])

    def share_nearer_a_classmate():
        distances = torch.pdist(network.describe(upright.pixels[80:])[:, 128:384])
        first, second = labels[torch.triu_indices(40, 40, 1)]
        return (distances[first == second][:, None] < distances[first != second]).float().mean()

    before = share_nearer_a_classmate()
    train_network(network, CosineLoss(4).to(device), upright, np.arange(80), (), np.arange(25) / 25)
    assert 1 - share_nearer_a_classmate() < (1 - before) / 3


def test_the_network_matches_transformers_and_its_graph(default, tmp_path):
    network = SmallNetwork.pretrained(CPU)
    config = ResNetConfig(hidden_sizes=[64, 128, 256], depths=[2, 2, 2], layer_type="basic")
    reference, ours = ResNetModel(config).eval(), network.state_dict()
    # Their blocks list the shortcut first, and ours list it last.
    names = sorted(ours, key=lambda name: (name[:8] if name.startswith("layer") else "", "downsample" not in name))
    reference.load_state_dict(dict(zip(reference.state_dict(), (ours[name] for name in names), strict=True)))
    pixels = np.asarray(letter("F", np.random.default_rng(0), 196))[None]
    images = torch.nn.functional.avg_pool2d(torch.tensor(pixels).permute(0, 3, 1, 2) / 255, 2)
    with torch.no_grad():
        stages = reference((images - network.mean) / network.deviation, output_hidden_states=True).hidden_states[-2:]
    expected = torch.cat([*(each.mean((2, 3)) for each in stages), *(each.amax((2, 3)) for each in stages)], 1)

    bundle = default.pipeline.bundle
    (tmp_path / "embed.onnx").write_bytes(graph_with(network, bundle).SerializeToString())
    session = onnxruntime.InferenceSession(joined_graph(tmp_path, bundle.manifest.trunk).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"pixels": pixels})[0][:, -768:], expected, atol=1e-3)
