import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import handful
from handful.bundle import find_bundles, read_bundle
from handful.core.settings import Settings
from tests import toy

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def copy(toy_bundle, tmp_path):
    return shutil.copytree(toy_bundle, tmp_path / "mine")


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_bundle_of_version_1_still_gives_its_answer():
    model = handful.load(FIXTURES / "toy-bundle-v1", device="cpu")
    support = {"black": np.zeros((8, 8), np.uint8), "white": np.full((8, 8), 255, np.uint8)}
    result = model.adapt_and_predict(support, np.full((8, 8), 125, np.uint8), transductive=False)
    # The softmax of minus the squared distances over 48 features.
    assert result.probabilities[0, 0] == pytest.approx(1 / (1 + np.exp(48 * (125**2 - 130**2) / 255**2)), abs=1e-5)
    assert model.model_id == "6b33d33ab4a32bd6"


def test_handful_models_adds_names_and_hides_shipped_ones(toy_models, copy, monkeypatch):
    monkeypatch.setenv("HANDFUL_MODELS", f"{toy_models}{os.pathsep}{copy}")
    found = find_bundles(Settings.from_environment())
    assert (found["default"], found["other"], found["mine"]) == (toy_models / "default", toy_models / "other", copy)
    assert handful.load("mine").name == "mine"
    with pytest.raises(handful.UnknownModelError, match=r"no model called 'mien': choose from default, .*mine"):
        handful.load("mien")


def test_a_folder_opens_by_its_bare_name_and_is_not_listed(copy, settings, monkeypatch):
    monkeypatch.chdir(copy.parent)
    assert handful.load("mine").name == "mine"
    assert "mine" not in find_bundles(settings)


def test_the_model_id_follows_what_the_manifest_says_and_not_its_layout(copy):
    before = read_bundle(copy).model_id
    edit_manifest(copy)
    assert read_bundle(copy).model_id == before
    edit_manifest(copy, description="Better.")
    assert read_bundle(copy).model_id != before


@pytest.mark.parametrize("name", ["manifest.json", "embed.onnx", "adapt.onnx", "predict.onnx", "weights.safetensors"])
def test_a_damaged_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-2])
    with pytest.raises(handful.ModelError, match=f"mine is damaged: {name}"):
        handful.load(copy)
    (copy / name).unlink()
    with pytest.raises(handful.ModelError, match=name):
        handful.load(copy)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format_version": 3, "trunk": "of a new kind"}, "format version 3.*upgrade handful"),
        ({"preprocessing": {"size": 0}}, "no valid preprocessing.size"),
        ({"files": {}}, "does not match its checksum"),
    ],
)
def test_a_bad_manifest_is_refused_by_name(copy, fields, cause):
    edit_manifest(copy, **fields)
    with pytest.raises(handful.ModelError, match=cause):
        handful.load(copy)


def test_a_bundle_may_be_reached_through_links(toy_bundle, tmp_path):
    for file in toy_bundle.iterdir():
        (tmp_path / file.name).symlink_to(file)
    assert handful.load(tmp_path).adapt_and_predict(toy.support(), toy.png("red", 9)).labels == ["red"]
