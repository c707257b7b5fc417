"""Joining a weightless graph to weights from the hub, which a local file stands in for."""

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import save_file

from handful.bundle.manifest import EMBED_FILE, Trunk, TrunkSource
from handful.bundle.trunk import embed_graph, graph_id
from handful.core.built import built_graph, checksum_file, file_checksum
from handful.core.errors import ModelError
from tests import toy

GRAPH = """
<ir_version: 10, opset_import: ["" : 20]>
embed (float[n, 8] pixels, float[4, 8] "trunk.weight") => (float[n, 4] features) {
    turned = Transpose("trunk.weight")
    features = MatMul(pixels, turned)
}
"""
WEIGHT, PIXELS = np.random.default_rng(0).normal(size=(2, 4, 8)).astype(np.float32)


@pytest.fixture
def source(tmp_path, monkeypatch):
    onnx.save(onnx.parser.parse_model(GRAPH), tmp_path / EMBED_FILE)
    save_file({"weight": WEIGHT}, weights := tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: weights)
    return TrunkSource(
        repository="owner/trunk", revision="abc", filename=weights.name, sha256=file_checksum(weights), licence="MIT"
    )


def go_offline(monkeypatch):
    def refuse(*_, **__):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


@pytest.mark.parametrize(
    ("precision", "cuda", "errors"),
    [("float32", False, (0, 1e-5)), ("int8", False, (1e-3, 0.2)), ("int8", True, (0, 1e-2))],
)
def test_runs_at_the_precision_asked_for(tmp_path, source, precision, cuda, errors):
    path = embed_graph(tmp_path, Trunk(source=source, precision=precision), cuda=cuda, cache=tmp_path / "cache", size=8)
    (features,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"pixels": PIXELS})
    assert features.dtype == np.float32
    assert errors[0] <= np.abs(features - PIXELS @ WEIGHT.T).max() <= errors[1]


def test_an_int8_graph_that_other_code_built_is_never_used(tmp_path, source, monkeypatch):
    trunk = Trunk(source=source, precision="int8")
    identity = graph_id(tmp_path, trunk, cuda=False)
    released = built_graph(tmp_path / f"trunks/{identity}.onnx", lambda scratch: toy.write(scratch / "a", b"old"), "it")
    first = embed_graph(tmp_path, trunk, cuda=False, cache=tmp_path, size=8)
    monkeypatch.setattr("handful.bundle.trunk.INT8_SOURCES", toy.write(tmp_path / "next/norms.py", b"pass").parent)
    assert len({released, first, embed_graph(tmp_path, trunk, cuda=False, cache=tmp_path, size=8)}) == 3
    assert released.read_bytes() == b"old" and graph_id(tmp_path, trunk, cuda=False) == identity


def test_later_uses_need_no_network(tmp_path, source, monkeypatch):
    first = embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")
    go_offline(monkeypatch)
    assert embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache") == first


def test_a_first_use_offline_says_how_to_fetch(tmp_path, source, monkeypatch):
    go_offline(monkeypatch)
    with pytest.raises(ModelError, match=r"hf download owner/trunk model\.safetensors --revision abc"):
        embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")


def test_a_damaged_download_never_enters_the_cache(tmp_path, source):
    save_file({"weight": -WEIGHT}, tmp_path / source.filename)
    with pytest.raises(ModelError, match="does not match its checksum"):
        embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")
    assert not list((tmp_path / "cache").rglob("*.onnx"))


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flip_a_byte, lambda content: content[:-9], lambda content: b""])
@pytest.mark.parametrize("victim", [lambda path: path, checksum_file], ids=["graph", "checksum"])
def test_a_damaged_trunk_is_built_again_with_one_line(tmp_path, source, caplog, victim, damage):
    def build():
        return embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")

    path = build()
    victim(path).write_bytes(damage(victim(path).read_bytes()))
    for _ in range(2):
        (features,) = onnxruntime.InferenceSession(build(), providers=["CPUExecutionProvider"]).run(
            None, {"pixels": PIXELS}
        )
        np.testing.assert_allclose(features, PIXELS @ WEIGHT.T, atol=1e-5)
    assert caplog.messages == [f"the trunk {path} was damaged, and has been built again"]


def test_a_trunk_of_the_first_release_and_the_remains_of_a_killed_build_are_replaced(tmp_path, source, caplog):
    path = embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")
    checksum_file(path).unlink()
    path.write_bytes(b"unchecked")
    toy.write(path.with_suffix(".scratch") / "folded.onnx", b"half")
    onnx.checker.check_model(embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache"))
    assert not path.with_suffix(".scratch").exists() and not caplog.messages


def test_a_damaged_download_is_fetched_again(tmp_path, source, monkeypatch, caplog):
    weights = tmp_path / source.filename
    whole = weights.read_bytes()
    weights.write_bytes(flip_a_byte(whole))
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda *_, force_download, **__: toy.write(weights, whole) if force_download else weights,
    )
    embed_graph(tmp_path, Trunk(source=source), cuda=False, cache=tmp_path / "cache")
    assert caplog.messages == [f"the trunk's weights {weights} were damaged, and have been downloaded again"]


def test_a_full_disk_is_named_when_onnx_runtime_calls_it_a_corrupt_graph(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def build(scratch):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
        raise RuntimeError("Protobuf serialization failed")

    try:
        with pytest.raises(ModelError, match=r"File too large.*HANDFUL_CACHE"):
            built_graph(tmp_path / "graph.onnx", build, "the trunk")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
