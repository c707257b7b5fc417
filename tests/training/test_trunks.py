import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from handful.core.built import file_checksum
from handful.core.errors import ModelError, SettingsError
from handful.encoders.image import ImageEncoder
from handful.inputs import read_targets
from handful.onnx.graph import Graph
from handful_training.recipes.config import load_config
from handful_training.trunks.hub import HubConfig
from handful_training.trunks.records import DINOV2_BASE, RECORDS, SIGLIP2_BASE
from handful_training.trunks.timm import TimmConfig

PIXELS = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)


def features(path):
    return Graph(path, "cpu", threads=1, fixed_shapes=True).run({"pixels": PIXELS})["features"].numpy()


def tiny_network(family):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 12, "patch_size": 4}
    torch.manual_seed(0)
    if family is DINOV2_BASE:
        model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes))
    else:
        text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        vision = {**sizes, "intermediate_size": 8}
        model = transformers.SiglipModel(transformers.SiglipConfig(vision_config=vision, text_config=text))
    for weight in model.parameters():  # Zero biases and unit scales would hide a wrong name.
        torch.nn.init.normal_(weight, std=0.5)
    return model.eval()


def test_a_new_record_is_all_that_a_new_trunk_needs_and_trunks_join(tmp_path, monkeypatch, settings):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file, **options: str(tmp_path / name / file))
    expected = []
    for name, family in (("tests/first", DINOV2_BASE), ("tests/second", SIGLIP2_BASE)):
        (model := tiny_network(family)).save_pretrained(tmp_path / name)
        checksum = file_checksum(tmp_path / name / "model.safetensors")
        record = replace(
            family,
            source=family.source.model_copy(update={"repository": name, "sha256": checksum, "tensors": ""}),
            network=replace(family.network, patch=4, width=8, heads=2, pretrained_grid=3),
            views={2: ("class", "mean")},
            in_vectors=("block2.class",),
        )
        monkeypatch.setitem(RECORDS, name, record)
        images = torch.tensor((PIXELS / 255 - record.mean) / record.deviation).float().permute(0, 3, 1, 2)
        with torch.no_grad():
            told = model(images) if family is DINOV2_BASE else model.vision_model(images, interpolate_pos_encoding=True)
        expected += [told.pooler_output, told.last_hidden_state[:, -16:].mean(1)]

    changes = ["trunk.kind=views", "trunk.name=tests/first", "trunk.joined=['tests/second']", "trunk.precision=float32"]
    trunk = load_config("own-data", changes).trunk.write(16, tmp_path / "embed.onnx")
    sources = read_targets([Image.fromarray(each) for each in PIXELS], settings)
    rows = ImageEncoder(tmp_path, trunk, 16, settings, device="cpu").embed(sources)
    np.testing.assert_allclose(rows, torch.cat(expected, 1), atol=1e-4)
    assert [(each.name, each.width, each.in_vectors) for each in trunk.outputs] == [
        ("block2.class", 8, True),
        ("block2.mean", 8, False),
        ("second.block2.class", 8, True),
        ("second.block2.mean", 8, False),
    ]


def test_every_record_names_its_own_outputs_as_vectors():
    for record in RECORDS.values():
        assert {each.name for each in record.outputs if each.in_vectors} == set(record.in_vectors)


def test_a_name_without_a_record_gets_the_choices():
    with pytest.raises(SettingsError, match=r"trunk\.name: choose from facebook/dinov2-small"):
        load_config("own-data", ["trunk.kind=views", "trunk.name=someone/else"])


def test_a_hub_transformer_gives_its_class_token_at_another_size(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = ViTForImageClassification(ViTConfig(image_size=32, patch_size=8, **sizes)).eval()
    model.save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text(
        '{"image_mean": [0.1, 0.5, 0.9], "image_std": [1, 0.5, 0.2]}'
    )
    trunk = HubConfig(name=str(tmp_path / "vit")).write(16, tmp_path / "embed.onnx")

    images = torch.tensor((PIXELS / 255 - [0.1, 0.5, 0.9]) / [1, 0.5, 0.2]).float().permute(0, 3, 1, 2)
    expected = model.vit(images, interpolate_pos_encoding=True).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(features(tmp_path / "embed.onnx"), expected, atol=1e-4)
    assert trunk.source is None
    assert [(each.name, each.width) for each in trunk.outputs] == [("pooled", 8)]


def test_a_timm_model_gives_its_pooled_features(tmp_path, monkeypatch):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet.r160_in1k", num_classes=0).eval()
    monkeypatch.setattr(timm, "create_model", lambda name, **options: model)
    TimmConfig(name="timm/test_resnet.r160_in1k").write(16, tmp_path / "embed.onnx")
    images = (PIXELS / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    expected = model(torch.tensor(images).float().permute(0, 3, 1, 2)).detach()
    np.testing.assert_allclose(features(tmp_path / "embed.onnx"), expected, atol=1e-4)


def test_a_trunk_that_cannot_be_loaded_is_named(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match=f"cannot load the trunk {tmp_path}"):
        HubConfig(name=str(tmp_path)).write(16, tmp_path / "embed.onnx")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ModelError, match="pip install timm"):
        TimmConfig(name="resnet18").write(16, tmp_path / "embed.onnx")
