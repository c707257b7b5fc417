"""Trunks that merge tokens, and the distilling of their corrections."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from handful.bundle import open_bundle
from handful.bundle.trunk import embed_graph
from handful.core.errors import OutputError
from handful.encoders.image import ImageEncoder
from handful.images.decoder import decode
from handful.inputs import read_targets
from handful.onnx.graph import Graph
from handful_training.distilling.__main__ import app
from handful_training.trunks.merging import Tokens, learned_weights, merged
from handful_training.trunks.records import DINOV2_SMALL, SIGLIP2_BASE
from handful_training.trunks.transformer import part
from handful_training.trunks.view_networks import LEARNED, Views

EXAMPLE = Path(__file__).parents[2] / "examples/clothing"


def random_tokens(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def importance(seed, width):
    shapes = {"hidden.weight": (4, width), "hidden.bias": (4,), "logit.weight": (1, 4), "logit.bias": (1,)}
    return {name: random_tokens(seed, *shape) / width**0.5 for name, shape in shapes.items()}


@torch.no_grad()
def views(pixels, learned):
    own = {LEARNED + name: values for name, values in learned.items()}
    return Views(DINOV2_SMALL, pixels.shape[1], merging=True)(pixels, DINOV2_SMALL.read_weights() | own)


@torch.no_grad()
def errors(pixels, learned):
    """From the whole trunk's views: with all that was learned, and with the importances alone."""
    whole = Views(DINOV2_SMALL, pixels.shape[1])(pixels, DINOV2_SMALL.read_weights())
    uncorrected = {name: values for name, values in learned.items() if name.startswith("importance.")}
    uncorrected |= {"scale": torch.ones(1), "shift": torch.zeros(1)}
    return [(views(pixels, each) - whole).norm() for each in (learned, uncorrected)]


def photos(folder, size, count, settings):
    sources = read_targets(sorted(folder.rglob("*.jpg"))[:count], settings)
    return sources, torch.from_numpy(np.stack([decode(source, size, settings) for source in sources]))


@pytest.mark.parametrize("record", [DINOV2_SMALL, SIGLIP2_BASE], ids=["dinov2", "siglip"])
def test_copies_of_a_token_merge_without_changing_the_views(record):
    trunk, width = Views(record, 7 * record.network.patch), record.network.width
    # Twelve runs of like tokens, each around one of the centres, and others that are like no other.
    runs = [number for run in range(1, 13) for number in (run, run + 12, run, run)]
    tokens = random_tokens(0, 2, 25, width)[:, [0, *runs]]
    trunk.windows = {name: window[:, : 49 - record.network.class_tokens] for name, window in trunk.windows.items()}
    weights = part(record.read_weights(), record.network.prefix)
    fewer = merged(Tokens(tokens), 24, torch.ones(width), {})
    assert fewer.values.shape[1] == 25
    (after, ours), (whole, expected) = (
        trunk.through(each, weights, {}, range(11, 12)) for each in (fewer, Tokens(tokens))
    )
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)
    each_token, expected = (record.network.final_norm(each.values, weights) for each in (after, whole))
    torch.testing.assert_close(after.members @ each_token, expected, atol=1e-3, rtol=0)


def test_an_outlying_token_is_not_averaged_with_one_that_points_its_way():
    tokens = random_tokens(0, 1, 41, 64)
    tokens[0, 1] = 30 * (tokens[0, 2] + 1.7 * tokens[0, 1])
    blind = {name: 0 * values for name, values in importance(0, 64).items()}
    ours, theirs = (merged(Tokens(tokens), 30, torch.ones(64), each).members[0] for each in ({}, blind))
    assert (ours @ ours[1]).sum() == 1 < (theirs @ theirs[1]).sum()


@pytest.mark.parametrize("seed", range(8))
def test_two_merges_lose_no_patch_keep_the_class_token_and_read_one_image_at_a_time(seed):
    rng = np.random.default_rng(seed)
    last, middle, patches = np.sort(rng.choice(np.arange(2, 60), 3, replace=False)).tolist()
    values, gain = random_tokens(seed, 3, 1 + patches, 8), torch.ones(8)

    def twice(values):
        return merged(merged(Tokens(values), middle, gain, importance(seed, 8)), last, gain, importance(seed, 8))

    tokens = twice(values)
    sizes = tokens.members.sum(1)
    assert (tokens.members.sum(2) == 1).all() and (sizes >= 1).all() and (sizes[:, 0] == 1).all()
    torch.testing.assert_close(tokens.log_sizes.exp()[:, 0, 0], sizes)
    torch.testing.assert_close(tokens.values[:, 0], values[:, 0] - values[:, 0].mean(1, keepdim=True))
    torch.testing.assert_close(twice(values[2:]).values, tokens.values[2:])


@pytest.mark.parametrize(("name", "count"), [("default", 10), ("fast", 10), ("accurate", 2)])
def test_a_shipped_graph_is_pytorchs_and_its_corrections_bring_it_nearer_the_whole_trunk(name, count, settings):
    bundle = open_bundle(name, settings)
    size, trunk = bundle.manifest.preprocessing.size, bundle.manifest.trunk.model_copy(update={"precision": "float32"})
    sources, pixels = photos(EXAMPLE / "target", size, count, settings)
    expected = views(pixels, learned_weights())
    if trunk.joined:
        siglip = Views(SIGLIP2_BASE, size, merging=True)
        expected = torch.cat([expected, siglip(pixels, SIGLIP2_BASE.read_weights())], 1)
    served = ImageEncoder(bundle.folder, trunk, size, settings, device="cpu").embed(sources)
    np.testing.assert_allclose(served[:, : expected.shape[1]], expected, atol=2e-3)
    ours, uncorrected = errors(pixels, learned_weights())
    assert ours < 0.9 * uncorrected


def test_the_graph_for_a_gpu_runs_a_batch_and_is_near_float32(settings):
    bundle, (_, pixels) = open_bundle("default", settings), photos(EXAMPLE / "target", 196, 4, settings)
    half = embed_graph(bundle.folder, bundle.manifest.trunk, cuda=True, cache=settings.cache)
    served = Graph(half, "cpu", threads=1, fixed_shapes=True).run({"pixels": pixels.numpy()})["features"].numpy()
    expected = views(pixels, learned_weights()).numpy()
    errors = served[:, : expected.shape[1]] - expected
    assert np.linalg.norm(errors) < 0.2 * np.linalg.norm(expected - np.roll(expected, 1, 0))


def test_a_small_subject_keeps_more_tokens_than_its_share_of_the_frame(settings):
    _, (subject,) = photos(EXAMPLE / "support/shoes", 70, 1, settings)
    scene = torch.randint(90, 166, (196, 196, 3), generator=torch.Generator().manual_seed(0)).byte()
    scene[14:84, 112:182] = subject
    trunk, learned = (
        Views(DINOV2_SMALL, 196, merging=True),
        {name: each.float() for name, each in learned_weights().items()},
    )

    weights = DINOV2_SMALL.read_weights()
    first = Tokens(trunk.first_tokens(scene[None], weights))

    def tokens_on_subject(learned):
        members = trunk.through(first, weights, learned, range(10))[0].members
        return len(members[0, 1:].argmax(1).view(14, 14)[1:6, 8:13].unique())

    blind = {name: 0 * values for name, values in learned.items()}
    assert tokens_on_subject(learned) > tokens_on_subject(blind)


def test_distilling_lowers_the_error_and_overwrites_nothing(tmp_path, settings):
    arguments = [str(EXAMPLE / "support"), str(out := tmp_path / "out.safetensors"), "--size=56", "--updates=20"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    _, pixels = photos(EXAMPLE / "support", 56, 25, settings)
    ours, uncorrected = errors(pixels, load_file(out))
    assert ours < 0.95 * uncorrected
    with pytest.raises(OutputError, match="exists"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
