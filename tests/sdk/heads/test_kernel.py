"""The shipped kernel head, on made-up features: no trunk is needed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from handful.bundle import open_bundle
from handful.core.settings import Settings
from handful.core.shared_memory import shared_memory
from handful.core.threads import run_watched
from handful.heads import kernel, open_head
from handful.heads.base import Head
from handful.heads.kernel import with_influence
from handful.heads.traced import without_critic
from handful.inputs import read_support
from handful.onnx.edits import edited_graph
from handful.onnx.graph import Graph
from handful.pipeline import adaptation
from tests import toy

PRECISION = "state.context.regression.precision"


@pytest.fixture(scope="module")
def head():
    settings = Settings.from_environment()
    bundle = open_bundle("default", settings)
    uncondensed = replace(bundle, manifest=bundle.manifest.model_copy(update={"condensing": None}))
    return open_head(uncondensed, "cpu", settings)


def clusters(head, count, ways=3, seed=0, spread=1.0):
    reader, random, numbers = head.reader_weights, np.random.default_rng(seed), np.arange(count) % ways
    scales = head.channel_scales(None)
    means = np.bincount(reader["columns"].ravel(), (reader["mean"] * (reader["scale"] > 0)).ravel())
    centres = np.random.default_rng(0).normal(size=(ways, len(scales)))
    rows = centres[numbers] + spread * random.normal(size=(count, len(scales)))
    return (rows / scales + means).astype(np.float32), numbers.tolist()


def test_without_transduction_the_critic_is_not_in_the_graph_and_the_answer_is_the_same(head, tmp_path):
    adapted, (targets, _) = head.adapt(*clusters(head, 6)), clusters(head, 9, seed=1, spread=3)
    full, alone = head.predict(adapted, targets), head.predict(adapted, targets, transductive=False)
    assert_allclose(alone.after, full.before, atol=1e-6)
    assert_allclose(alone.unknown, full.unknown_before, atol=1e-6)
    assert_array_equal(alone.nearest, full.nearest)
    assert np.abs(full.after - full.before).max() > 1e-3
    graph = onnx.load(edited_graph(head.bundle.folder / "predict.onnx", [with_influence, without_critic], tmp_path))
    assert not [value for value in graph.graph.input if value.name.startswith("weights.critic.")]
    assert "weights.critic.step_embeddings" in head.weights


def test_the_nearest_example_is_the_one_that_a_target_was_made_from(head):
    (support, numbers), (noise, _) = clusters(head, 12), clusters(head, 12, seed=1)
    scores = head.predict(head.adapt(support, numbers), (0.6 * support + 0.4 * noise)[::-1])
    assert scores.nearest[:, 0].tolist() == list(range(12))[::-1]


@pytest.mark.parametrize("spread", [1, 0.01], ids=["distinct", "near copies"])
def test_the_blocked_inverse_gives_the_same_answers(head, monkeypatch, spread):
    support, (targets, _) = clusters(head, 203, spread=spread), clusters(head, 9, seed=1, spread=3)
    plain = head.adapt(*support)
    monkeypatch.setattr(kernel, "LARGE_SUPPORT", 50)
    blocked = head.adapt(*support)
    assert not np.array_equal(blocked.state.tensors[PRECISION].numpy(), plain.state.tensors[PRECISION].numpy())
    assert_allclose(head.predict(blocked, targets).after, head.predict(plain, targets).after, atol=1e-4)


@pytest.mark.parametrize("spread", [1, 0.01], ids=["distinct", "near copies"])
def test_the_blocked_inverse_is_numpys_inverse(spread):
    random = np.random.default_rng(0)
    points = random.normal(size=(3, 50))[np.arange(203) % 3] + spread * random.normal(size=(203, 50))
    matrix = (points @ points.T / 50 + 0.02 * np.eye(203)).astype(np.float32)
    graph = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        plain (float[n, n] matrix) => (float[n, n] inverse) { inverse = com.microsoft.Inverse (matrix) }""")
    blocked = Graph(kernel.with_blocked_inverse(graph).SerializeToString(), "cpu", threads=1, fixed_shapes=False)
    assert_allclose(blocked.run({"matrix": matrix})["inverse"].numpy(), np.linalg.inv(matrix.astype(float)), atol=1e-4)


def test_adapting_and_predicting_are_watched(head, monkeypatch):
    watches, run = [], Graph.run

    def noted(graph, inputs, kept=(), watch=None):
        watches.append(watch)
        return run(graph, inputs, kept)

    monkeypatch.setattr(Graph, "run", noted)
    head.predict(head.adapt(*clusters(head, 6), print), clusters(head, 2)[0], watch=tuple)
    assert watches == [print, tuple]


def test_watched_work_returns_its_value_or_its_error():
    assert run_watched(lambda: 7, watch=lambda: None, stop=pytest.fail) == 7
    with pytest.raises(ZeroDivisionError):
        run_watched(lambda: 1 / 0, watch=lambda: None, stop=pytest.fail)


@pytest.fixture
def adaptations(monkeypatch):
    """The size of each support that is really adapted to, when every support counts as large enough to remember."""
    sizes, adapt = [], Head.adapt
    shared_memory.cache_clear()
    monkeypatch.setattr(adaptation, "REMEMBERED_FROM", 1)
    monkeypatch.setattr(Head, "adapt", lambda head, rows, *rest: sizes.append(len(rows)) or adapt(head, rows, *rest))
    return sizes


def test_a_large_support_is_adapted_to_once_and_keeps_each_callers_labels(toy_model, adaptations):
    support, (targets, truth) = toy.support(), toy.targets()
    saved = bytes(toy_model.adapt(support))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: toy_model.adapt_and_predict(saved, targets), range(4)))
    assert [result.labels for result in results] == [truth] * 4
    renamed = {label.upper(): images for label, images in support.items()}
    assert toy_model.adapt_and_predict(renamed, targets).labels == [label.upper() for label in truth]
    assert adaptations == [9]

    images = [image for images in support.values() for image in images]
    assert toy_model.adapt_and_predict(images, targets, labels=list("aaaaaabbb")).labels == list("aaaabb")
    assert adaptations == [9, 9]


def test_a_waiting_call_can_leave_and_another_takes_over_from_one_that_left(toy_model, settings, monkeypatch):
    support, started, release, adapt = (
        read_support(toy.support(), settings),
        *map(threading.Semaphore, (0, 0)),
        Head.adapt,
    )

    def leaves_midway(*_):
        monkeypatch.setattr(Head, "adapt", adapt)
        started.release()
        assert release.acquire(timeout=30)
        raise ConnectionResetError

    def leave():
        raise TimeoutError

    shared_memory.cache_clear()
    monkeypatch.setattr(adaptation, "REMEMBERED_FROM", 1)
    monkeypatch.setattr(Head, "adapt", leaves_midway)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(toy_model.pipeline.adapt, support)
        assert started.acquire(timeout=30)
        second = pool.submit(toy_model.pipeline.adapt, support)
        with pytest.raises(TimeoutError):
            adaptation.adapt_once(
                toy_model.pipeline.head, support, toy_model.pipeline.encoder.embed(support.sources), [], leave
            )
        release.release()
        assert isinstance(first.exception(), ConnectionResetError) and second.result()[1].classes == support.classes


def test_an_edited_graph_needs_no_writable_cache(head, tmp_path):
    path, not_a_folder = head.bundle.folder / "predict.onnx", toy.write(tmp_path / "file", b"")
    stored = edited_graph(path, [with_influence], tmp_path)
    assert edited_graph(path, [with_influence], not_a_folder) == stored.read_bytes()
