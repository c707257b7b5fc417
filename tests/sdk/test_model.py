from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import handful
from handful.features import mapped
from handful.inputs import read_support, read_targets
from handful.onnx.driver import gpu_count
from handful.onnx.graph import Graph
from tests import toy


@pytest.fixture(scope="module")
def small_passes(tmp_path_factory):
    """Soft probabilities, and piles that need several passes."""
    return handful.load(toy.write_bundle(tmp_path_factory.mktemp("m") / "soft", sharpness=0.2, targets_per_pass=4))


def load_toy(tmp_path, **options):
    return handful.load(toy.write_bundle(tmp_path / "paper", **options))


def test_the_answer_is_what_numpy_computes(toy_model):
    def features(colour, seed):
        return toy.pixels(colour, seed, (16, 16)).reshape(4, 4, 4, 4, 3).mean(axis=(1, 3)).ravel() / 255

    def softmax(targets, centroids):
        weights = np.exp(-((targets[:, None] - centroids) ** 2).sum(axis=2))
        return weights / weights.sum(axis=1, keepdims=True)

    shots = {"blue": [0], "purple": [0, 1, 2]}
    wanted = [("purple", 5), ("blue", 6), ("blue", 7)]
    sums = np.array([sum(features(colour, seed) for seed in seeds) for colour, seeds in shots.items()])
    counts, targets = np.array([[1], [3]]), np.array([features(*each) for each in wanted])
    before = softmax(targets, sums / counts)
    after = softmax(targets, (sums + before.T @ targets) / (counts + before.sum(axis=0)[:, None]))

    support = {colour: [toy.pixels(colour, seed, (16, 16)) for seed in seeds] for colour, seeds in shots.items()}
    images = [toy.pixels(*each, (16, 16)) for each in wanted]
    result = toy_model.adapt_and_predict(support, images)
    assert_allclose(result.probabilities, after, atol=1e-5)
    assert_allclose(result.confidence, after.max(axis=1), atol=1e-5)
    assert result.labels == result.labels_before_critic == ["purple", "blue", "blue"]
    assert_allclose(toy_model.adapt_and_predict(support, images, transductive=False).probabilities, before, atol=1e-5)
    assert np.abs(after - before).max() > 1e-2


@examples(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_reordering_only_reorders_the_answer(small_passes, random):
    classes = random.sample(list(toy.COLOURS), random.randint(2, 5))
    support = [(toy.pixels(colour, seed), colour) for colour in classes for seed in range(random.randint(1, 3))]
    targets = [toy.pixels(random.choice(classes), random.randrange(12)) for _ in range(random.randint(1, 14))]
    order = random.sample(range(len(targets)), len(targets))

    first = small_passes.adapt_and_predict(support, targets)
    second = small_passes.adapt_and_predict(random.sample(support, len(support)), [targets[row] for row in order])
    columns = [first.classes.index(label) for label in second.classes]
    assert_allclose(second.probabilities, first.probabilities[order][:, columns], atol=1e-5)
    assert_allclose(second.unknown, first.unknown[order], atol=1e-5)
    assert_allclose(second.probabilities.sum(axis=1), 1, atol=1e-5)


def test_without_transduction_a_target_gets_the_same_answer_alone(small_passes):
    support, (targets, _) = toy.support(), toy.targets(each=3)
    crowd = small_passes.adapt_and_predict(support, targets, transductive=False)
    for target, row in zip(targets, crowd, strict=True):
        alone = small_passes.adapt_and_predict(support, target, transductive=False)[0]
        assert_allclose([*alone.probabilities, alone.unknown], [*row.probabilities, row.unknown], atol=1e-6)


def test_copies_of_a_target_do_not_sway_the_others(toy_model):
    support, (targets, _) = toy.support(), toy.targets()
    plain = toy_model.adapt_and_predict(support, targets).probabilities
    padded = toy_model.adapt_and_predict(support, targets + 20 * targets[:1]).probabilities
    assert_array_equal(padded, np.vstack([plain, *20 * [plain[0]]]))


def test_a_large_pile_is_scored_in_even_passes_also_from_disk(small_passes, monkeypatch):
    support, (targets, truth) = toy.support(), toy.targets(each=7)
    in_memory = small_passes.adapt_and_predict(support, targets)
    sizes, run = [], Graph.run

    def watched(graph, inputs, *rest, **options):
        sizes.append(len(inputs.get("target", [])))
        return run(graph, inputs, *rest, **options)

    monkeypatch.setattr(Graph, "run", watched)
    monkeypatch.setattr(mapped, "MAX_BYTES_IN_MEMORY", 500)
    from_disk = small_passes.adapt_and_predict(support, targets)
    assert list(filter(None, sizes)) == [4, 4, 4, 3, 3, 3]
    assert from_disk.labels == truth
    assert_array_equal(from_disk.probabilities, in_memory.probabilities)


@pytest.mark.parametrize("transductive", [True, False])
def test_a_target_identical_to_a_support_image_gets_its_label_and_that_image_is_doubted(toy_model, transductive):
    support = toy.support()
    support["blue"].append(toy.png("red", 50))
    result = toy_model.adapt_and_predict(
        support, [toy.pixels("red", 50), toy.png("red", 51)], transductive=transductive
    )
    assert result.labels == result.labels_before_critic == ["blue", "red"]
    assert (result[0].probabilities, result[0].unknown) == ((1, 0, 0), 0)
    assert result.doubtful_support == ["blue/3"]


def test_one_image_in_two_classes_is_doubted_and_decides_nothing(toy_model):
    support = toy.support()
    support["green"].append(support["blue"][0])
    result = toy_model.adapt_and_predict(support, support["blue"][0])
    assert result.doubtful_support == ["blue/0", "green/3"]
    assert result.labels == ["blue"] and result.confidence[0] < 1


def test_a_skipped_target_keeps_its_row_and_changes_no_other(toy_model):
    support, (targets, truth) = toy.support(), toy.targets()
    with pytest.raises(handful.ImageError, match="target 0 is an empty file"):
        toy_model.adapt_and_predict(support, [b"", *targets])
    result = toy_model.adapt_and_predict(support, [b"", *targets], on_error="skip")
    assert result.labels == result.labels_before_critic == [None, *truth]
    assert np.isnan([result.confidence[0], result.unknown[0], *result.probabilities[0]]).all()
    assert list(result.errors) == ["0"]
    assert_array_equal(result.probabilities[1:], toy_model.adapt_and_predict(support, targets).probabilities)
    assert toy_model.adapt_and_predict(support, b"", on_error="skip").labels == [None]


def test_a_bad_support_image_fails_the_task_even_when_skipping(toy_model):
    with pytest.raises(handful.ImageError, match="support image pink/0"):
        toy_model.adapt_and_predict(toy.support() | {"pink": [b"?"]}, toy.png("red"), on_error="skip")


def test_a_model_without_a_trunk_or_extras(tmp_path):
    targets, truth = toy.targets()
    model = load_toy(tmp_path, trunk=False, extras=False)
    result = model.adapt_and_predict(bytes(model.adapt(toy.support())), targets)
    assert (result.labels, result.unknown, result.doubtful_support) == (truth, None, [])


@pytest.mark.parametrize(
    ("accepts", "options", "cause"),
    [
        ({"ways": 5}, {}, "takes exactly 5 classes, and the support has 3"),
        ({"shots": 1}, {}, "takes exactly 1 of each class's images, and one class has 3"),
        ({"independent_targets": False}, {"transductive": False}, "cannot label each target on its own"),
        ({}, {"on_error": "ignore"}, "choose 'raise' or 'skip'"),
    ],
)
def test_what_a_model_cannot_do_is_refused_before_any_image_is_read(tmp_path, accepts, options, cause):
    unreadable = dict.fromkeys("abc", [b""] * 3)
    with pytest.raises(handful.TaskError, match=cause):
        load_toy(tmp_path, **accepts).adapt_and_predict(unreadable, b"", **options)


def test_threads_that_share_a_model_get_their_own_answers(toy_model):
    def answer(seed):
        return toy_model.adapt_and_predict(toy.support(seed=seed), toy.targets(seed=seed)[0]).probabilities

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(answer, range(16)))
    assert_array_equal(together, [answer(seed) for seed in range(16)])


def test_progress_counts_every_image(toy_model, settings):
    calls = []
    support, targets = read_support(toy.support(), settings), read_targets(toy.targets()[0], settings)
    toy_model.pipeline.run(support, targets, progress=lambda *call: calls.append(call))
    assert list(dict.fromkeys(calls)) == [(done, 15) for done in range(16)]


@pytest.mark.skipif(gpu_count() > 0, reason="needs a machine without a GPU")
def test_without_a_gpu_auto_says_cpu_and_cuda_fails_loudly(toy_bundle):
    assert handful.load(toy_bundle).device == "cpu"
    with pytest.raises(handful.ModelError, match="needs an NVIDIA GPU"):
        handful.load(toy_bundle, device="cuda")


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu_and_ignores_batch_mates(toy_bundle, toy_model):
    model = handful.load(toy_bundle)
    assert model.device == "cuda"
    support, (targets, _) = toy.support(), toy.targets(each=15)
    result = model.adapt_and_predict(support, [*targets, toy.pixels("blue", 0)])
    expected = toy_model.adapt_and_predict(support, [*targets, toy.pixels("blue", 0)])
    assert_allclose(result.probabilities, expected.probabilities, atol=1e-2)
    assert result.unknown[-1] == 0  # Its features are those of the support image, from another batch.
