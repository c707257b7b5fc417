"""The shipped `detail`, on drawn parts whose flaws are known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist

import handful
from handful.heads.patches import PatchHead
from handful.wire.protocol import from_reply, to_reply
from handful_training.backbones import patch_heat
from handful_training.backbones.patch_memory import PatchGrid, whitener
from handful_training.backbones.patch_spots import SPOTS
from handful_training.runs.stored_learner import stored_learner
from tests.plates import HEIGHT, PLACES, WIDTH, part

TURNED = [(20, None, 90), (21, None, 180), (22, "spot", 90)]


@pytest.fixture(scope="module")
def model():
    return handful.load("detail", "cpu")


@pytest.fixture(scope="module")
def good(model):
    return model.embed([part(seed) for seed in range(9)])  # one more than the memory holds whole


@pytest.fixture(scope="module")
def pile(model):
    flawed = [part(30 + n, flaw, place) for flaw in ("scratch", "spot") for n, place in enumerate(PLACES)]
    return model.embed([part(20), part(21), *flawed])


@pytest.fixture(scope="module")
def result(model, good, pile):
    return model.adapt_and_predict({"good": good}, pile)


def test_good_examples_alone_flag_the_flaws_and_the_maps_peak_on_them(result):
    assert result.unknown[2:].min() > max(0.95, result.unknown[:2].max())
    for heat, place in zip(result.maps[2:], PLACES * 2, strict=True):
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert_allclose([(column + 0.5) / heat.shape[1], (row + 0.5) / heat.shape[0]], place, atol=0.06)
        assert 0 < np.mean(heat > 1) < 0.06


def test_few_good_parts_are_flagged_even_if_the_examples_come_twice(model, good):
    others = model.embed([part(seed) for seed in range(10, 30)])
    for examples in (good, [*good[:6], *good[:6]]):
        assert np.mean(model.adapt_and_predict({"good": examples}, others).unknown > 0.5) <= 0.1


def test_flaws_are_told_apart_from_one_example_of_each_whatever_the_order(model, good, pile):
    support = {"scratch": pile[[2]], "good": good[:4], "spot": pile[[5]]}
    asked = [*good[-2:], *pile[[3, 4, 6, 7]]]
    result = model.adapt_and_predict(support, asked)
    assert result.labels == ["good", "good", "scratch", "scratch", "spot", "spot"]
    backwards = model.adapt_and_predict({label: each[::-1] for label, each in reversed(support.items())}, asked)
    assert_allclose(backwards.probabilities[:, ::-1], result.probabilities, atol=1e-4)


def test_a_pile_in_parts_and_over_the_wire_gives_the_same_maps(model, good, pile, result, monkeypatch):
    monkeypatch.setattr(PatchHead, "rows_at_once", 3)
    in_parts = from_reply(to_reply(model.adapt_and_predict({"good": good}, pile)))
    assert_allclose(in_parts.maps, result.maps, atol=1e-4)
    assert_allclose(in_parts.unknown, result.unknown, atol=1e-4)


def test_turned_parts_are_no_stranger_than_upright_ones(model, good):
    images = [part(seed, flaw, PLACES[1]).rotate(angle, expand=True) for seed, flaw, angle in TURNED]
    result = model.adapt_and_predict({"good": good}, images, transductive=False)
    assert result.unknown[2] > 0.9 and result.maps[:2].max() < result.maps[2].max() / 1.5
    row, column = np.unravel_index(result.maps[2].argmax(), result.maps[2].shape)
    assert_allclose([(column + 0.5) / 32, (row + 0.5) / 32], [0.6, 0.3], atol=0.06)


def test_a_flaw_that_the_pile_repeats_gets_hotter_and_each_map_follows_its_score(model, good, pile, result):
    alone = model.adapt_and_predict({"good": good}, pile, transductive=False)
    gains = result.maps.max((1, 2)) / alone.maps.max((1, 2))
    assert gains[2:].min() > max(1.1, gains[:2].max())
    assert ((result.maps.max((1, 2)) > 1) == (result.unknown > 0.5)).all()
    lone = model.adapt_and_predict({"good": good}, pile[[3]], transductive=False)
    assert_allclose(lone.maps[0], alone.maps[3], atol=1e-4)


def test_the_piles_order_copies_and_examples_change_no_other_answer(model, good, pile, result):
    mixed = model.adapt_and_predict({"good": good}, [*pile[::-1], *pile[[2, 2]], *good[[0]]])
    assert_allclose(mixed.unknown, [*result.unknown[::-1], *result.unknown[[2, 2]], 0], atol=1e-4)
    assert_allclose(mixed.maps[-2], result.maps[2], atol=1e-4)


def test_another_plain_background_is_no_flaw(model):
    def photo(seed, ground, flaw=None):
        image = Image.new("RGB", (1000, 800), ground)
        image.paste(part(seed, flaw, PLACES[1]), (5 * seed, 40 * seed))
        return image

    examples = [photo(seed, "gainsboro") for seed in range(0, 12, 2)]
    targets = [photo(3, "white"), photo(7, "darkgray"), photo(9, "white", "spot"), photo(5, "lightblue")]
    result = model.adapt_and_predict({"good": examples}, targets, transductive=False)
    assert (result.unknown[:3] > 0.5).tolist() == [False, False, True]
    assert result.maps[3, 23:].max() < 0.5  # A new hue does show along the part's outline.


def test_one_example_ranks_the_flaws_first(model, good, pile):
    unknown = model.adapt_and_predict({"good": good[:1]}, pile).unknown
    assert unknown[:2].max() < unknown[2:].min()


def test_the_graphs_match_pytorch(model, good, pile, result):
    learner = stored_learner(model.pipeline.bundle, np.asarray(good).shape[1:])
    state = learner.adapt(torch.tensor(np.asarray(good)), torch.ones(len(good), 1))
    alone = learner.predict(state, torch.tensor(np.asarray(pile)))
    revised = learner.reconsider(state, alone.summaries)
    assert_allclose(result.unknown, revised.unknown.sigmoid(), atol=2e-3)
    assert_allclose(result.maps.max((1, 2)), alone.maps.amax((1, 2)) * revised.map_gains, rtol=5e-3)


def test_the_first_search_loses_no_spot_that_a_whole_one_finds(model, good, pile, monkeypatch):
    monkeypatch.setattr(patch_heat, "THINNING", 1)
    learner = stored_learner(model.pipeline.bundle, np.asarray(good).shape[1:])
    state = learner.adapt(torch.tensor(np.asarray(good)), torch.ones(len(good), 1))
    whole = learner.predict(state, torch.tensor(np.asarray(pile)))
    served = model.adapt_and_predict({"good": good}, pile, transductive=False).maps
    assert_allclose(served.max((1, 2)), whole.maps.amax((1, 2)), rtol=0.01)
    assert (np.abs(served - whole.maps.numpy()).mean((1, 2)) < 0.05 * served.max((1, 2))).all()


def test_the_whitener_is_the_inverse_root_that_eigenvectors_give():
    rows = torch.randn(500, 384, generator=torch.Generator().manual_seed(0)) * 0.9 ** torch.arange(384)
    variances, axes = torch.linalg.eigh(rows.double().T @ rows.double())
    assert_allclose(whitener(rows, 0.3), axes * (1 + variances / variances.mean() / 0.3).rsqrt() @ axes.T, atol=1e-3)


def test_a_spots_rarity_is_its_least_whitened_cosine_distance_in_any_turn():
    draws = torch.Generator().manual_seed(0)
    grid = PatchGrid(torch.randn(3, 65 * 16 + 1, generator=draws) + 1, 16)
    usual, own = patch_heat.fit_normal_model(grid, torch.zeros(3), torch.eye(3), 128)
    spots = torch.randn(4, SPOTS, 16, generator=draws)
    others = usual.memory[own.in_memory[0] == 0]
    whitened = [(rows - usual.centre) @ usual.patch_whitener for rows in (spots.flatten(0, 1), others)]
    distances = cdist(*whitened, "cosine").reshape(4, SPOTS, -1)
    assert_allclose(patch_heat._rarity(spots, usual, own.in_memory[0]), distances.min((0, 2)), atol=1e-5)


def test_the_command_draws_each_map_in_its_images_own_frame(tmp_path):
    for name, image in {**{f"s/good/{n}": part(n) for n in range(4)}, "t/a": part(9, "spot", PLACES[1])}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / f"{name}.png")
    (tmp_path / "t/broken.png").write_bytes(b"not an image")
    command = [Path(sys.executable).with_name("handful"), "predict", "s", "t", "--maps=maps", "--no-cache"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "add --model detail" in refused.stderr and not (tmp_path / "maps").exists()

    subprocess.run([*command, "--model=detail"], cwd=tmp_path, check=False)
    (drawn,) = (np.asarray(Image.open(path), int) for path in (tmp_path / "maps").iterdir())
    redness = drawn[..., 0] - drawn[..., 2]
    assert redness.shape == (HEIGHT, WIDTH)
    assert redness[180, 630] > 80 and np.mean(redness > 0) < 0.1
