"""The shipped models on a real GPU, against the CPU."""

import json
import multiprocessing
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import is_offline_mode
from numpy.testing import assert_allclose, assert_array_equal
from onnx.parser import parse_model

import handful
from handful.bundle import read_bundle
from handful.bundle.weights import fetch_weights
from handful.encoders.image import ImageEncoder
from handful.inputs import read_support, read_targets
from handful.onnx import driver
from handful.onnx.device import PROBE, choose_device
from handful.onnx.graph import Graph, place

pytestmark = pytest.mark.cuda

ROOT = Path(__file__).parents[1]
SUPPORT, TARGET = ROOT / "examples/clothing/support", ROOT / "examples/clothing/target"
BUNDLES = {path.parent.name: read_bundle(path.parent) for path in sorted(ROOT.glob("models/*/manifest.json"))}
each_model = pytest.mark.parametrize("name", BUNDLES)
each_with_a_trunk = pytest.mark.parametrize("name", [name for name, each in BUNDLES.items() if each.manifest.trunk])


@cache
def load(name, device):
    if trunk := BUNDLES[name].manifest.trunk:
        try:
            for source in trunk.sources:
                fetch_weights(source)
        except handful.ModelError:
            if is_offline_mode():
                pytest.skip(f"{source.repository} is not on this offline host")
    return handful.load(name, device)


def unit(rows):
    rows = rows.reshape(len(rows), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def assert_heads_agree(name, shown, class_numbers, asked):
    heads = [load(name, device).pipeline.head for device in ("cuda", "cpu")]
    ours, theirs = (head.predict(head.adapt(shown, class_numbers), asked) for head in heads)
    for part in ("before", "after", "unknown"):
        if getattr(theirs, part) is not None:
            assert_allclose(getattr(ours, part), getattr(theirs, part), atol=2e-3, err_msg=part)


def test_the_driver_answers_as_nvidia_smi_does():
    asked = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    assert "{}.{}".format(*driver.capability(0)) in subprocess.check_output(asked, text=True).split()
    assert 12 <= driver.newest_cuda() < 100


def test_the_last_gpu_can_be_chosen_and_no_later_one():
    device = choose_device(f"cuda:{driver.gpu_count() - 1}")
    graph = Graph(parse_model(PROBE).SerializeToString(), device, threads=1, fixed_shapes=True)
    (output,) = graph.run({"x": place(np.ones((1, 1, 2, 2), np.float32), device)}, ["y"]).values()
    assert (output.device_name(), output.numpy().item()) == ("cuda", 16)
    with pytest.raises(handful.ModelError, match="there is no GPU"):
        choose_device(f"cuda:{driver.gpu_count()}")


@each_with_a_trunk
def test_the_float16_trunk_gives_the_features_of_float32(name, settings):
    model, images = load(name, "cuda"), read_targets(TARGET, settings)[:12]
    trunk = model.pipeline.bundle.manifest.trunk.model_copy(update={"precision": "float32"})
    exact = ImageEncoder(
        model.pipeline.bundle.folder, trunk, model.pipeline.encoder.size, settings, device="cpu"
    ).embed(images)
    centre = exact.mean(0)  # What all images share would hide an error.
    cosines = (unit(model.pipeline.encoder.embed(images) - centre) * unit(exact - centre)).sum(1)
    merges = model.pipeline.bundle.manifest.config["trunk"].get("merging")  # Then rounding can change which tokens do.
    assert cosines.min() > (0.95 if merges else 0.999)


@each_with_a_trunk
def test_features_ignore_their_batch_mates(name, settings):
    images = read_targets(TARGET, settings)
    together = load(name, "cuda").pipeline.encoder.embed(images)
    uncached = handful.load(name, "cuda").pipeline.encoder
    assert_array_equal(uncached.embed(images[7:8]), together[7:8])
    assert_array_equal(uncached.embed(images[::-1]), together[::-1])


@each_model
def test_the_head_agrees_with_the_cpus_on_the_same_features(name, settings):
    model, support = load(name, "cuda"), read_support(SUPPORT, settings)
    shown, asked = (
        model.pipeline.encoder.embed(images) for images in (support.sources, read_targets(TARGET, settings))
    )
    shots = model.pipeline.bundle.manifest.accepts.shots
    kept = [row for row, n in enumerate(support.class_numbers) if support.class_numbers[:row].count(n) < (shots or 99)]
    assert_heads_agree(name, shown[kept], [support.class_numbers[row] for row in kept], asked)


def test_the_head_agrees_with_the_cpus_on_a_large_support(settings):
    rows, random = (
        load("default", "cuda").pipeline.encoder.embed(read_targets(TARGET, settings)),
        np.random.default_rng(0),
    )
    classes = np.arange(2100) % len(rows)
    blurred = (rows[classes] + rows.std(0) * random.normal(size=rows[classes].shape)).astype(np.float32)
    assert_heads_agree("default", blurred[:2000], classes[:2000].tolist(), blurred[2000:])


@pytest.mark.parametrize("name", [name for name, each in BUNDLES.items() if not each.manifest.accepts.shots])
def test_the_example_gets_the_cpus_labels(name):
    ours, theirs = (load(name, device).adapt_and_predict(SUPPORT, TARGET) for device in ("cuda", "cpu"))
    sure = np.asarray(theirs.confidence) > 0.7
    assert sure.mean() > 0.5
    assert_array_equal(np.array(ours.labels)[sure], np.array(theirs.labels)[sure])
    assert np.abs(ours.probabilities - theirs.probabilities).mean() < 0.02  # The CPU's trunk is int8.


def test_a_classifier_from_the_cpu_is_embedded_again(tmp_path):
    load("default", "cpu").adapt(SUPPORT).save(tmp_path / "clothing.handful")
    model = load("default", "cuda")
    moved, direct = (model.adapt_and_predict(support, TARGET) for support in (tmp_path / "clothing.handful", SUPPORT))
    assert_allclose(moved.probabilities, direct.probabilities, atol=1e-5)


def test_the_command_takes_the_gpu_and_prints_only_json():
    command = [sys.executable, "-c", "from handful.cli import main; main()", "predict", SUPPORT, TARGET]
    ended = subprocess.run([*command, "--format=json"], check=True, capture_output=True, text=True)
    expected = load("default", "cuda").adapt_and_predict(SUPPORT, TARGET)
    assert [row["label"] for row in json.loads(ended.stdout)["predictions"]] == expected.labels
    assert "cuda" in ended.stderr and "onnxruntime" not in ended.stderr


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_why_it_cannot_use_the_gpu():
    model, forking = load("default", "cuda"), multiprocessing.get_context("fork")

    def child():
        with pytest.raises(handful.ModelError, match="does not survive a fork"):
            model.adapt_and_predict(SUPPORT, np.zeros((9, 9, 3), np.uint8))

    process = forking.Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
