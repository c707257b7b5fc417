"""The shipped `detail`, on drawn parts whose flaws are known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import handful
from handful.protocol import from_reply, to_reply
from handful.runtime import model as model_module
from tests.plates import HEIGHT, PLACES, WIDTH, part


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
    assert (result.unknown > 0.5).tolist() == [False] * 2 + [True] * 6
    for heat, place in zip(result.maps[2:], PLACES * 2, strict=True):
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert_allclose([(column + 0.5) / heat.shape[1], (row + 0.5) / heat.shape[0]], place, atol=0.06)
        assert heat.max() > 1


def test_flaws_are_told_apart_from_one_example_of_each_whatever_the_order(model, good, pile):
    support = {"scratch": pile[[2]], "good": good[:4], "spot": pile[[5]]}
    asked = pile[[0, 1, 3, 4, 6, 7]]
    result = model.adapt_and_predict(support, asked)
    assert result.labels == ["good", "good", "scratch", "scratch", "spot", "spot"]
    backwards = model.adapt_and_predict({label: each[::-1] for label, each in reversed(support.items())}, asked)
    assert_allclose(backwards.probabilities[:, ::-1], result.probabilities, atol=1e-4)


def test_a_pile_in_parts_and_over_the_wire_gives_the_same_maps(model, good, pile, result, monkeypatch):
    monkeypatch.setattr(model_module, "MAPPED_AT_ONCE", 3)
    in_parts = from_reply(to_reply(model.adapt_and_predict({"good": good}, pile)))
    assert_allclose(in_parts.maps, result.maps, atol=1e-4)
    assert_allclose(in_parts.unknown, result.unknown, atol=1e-4)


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
