import dataclasses
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file, save_file

import handful
from handful.bundle import read_bundle
from handful.bundle.manifest import Trunk, TrunkSource
from handful.core.errors import ModelError, OutputError, TaskError
from handful_training.export import bundle as exporting
from handful_training.export.check import check_graphs
from handful_training.export.decompositions import convolution_backward
from handful_training.export.graphs import example_task

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation"),
    [((7, 8), 1, 1, 1), ((7, 8), 2, 1, 1), ((9, 9), 3, 0, 2), ((12,), 1, 4, 4)],
)
def test_the_convolutions_gradients_are_torchs(size, stride, padding, dilation):
    torch.manual_seed(0)
    inputs, weight = torch.randn(2, 3, *size), torch.randn(4, 3, *[3] * len(size))
    options = ([stride] * len(size), [padding] * len(size), [dilation] * len(size), False, [0] * len(size), 1)
    gradient = torch.randn_like(torch.convolution(inputs, weight, None, *options))
    arguments = (gradient, inputs, weight, [4], *options, [True] * 3)
    torch.testing.assert_close(convolution_backward(*arguments), torch.ops.aten.convolution_backward(*arguments))


def test_the_public_call_gives_the_ensembles_probabilities(ensemble_run, ensemble_bundle):
    model, served = ensemble_run.model(ensemble_run.last()), handful.load(ensemble_bundle.folder, device="cpu")
    task = example_task(model, [4, 1, 2], 13, seed=9)
    with torch.no_grad():
        expected = model.predict(model.adapt(task["support"], task["labels"]), task["target"]).after.softmax(1)
    support = list(zip(task["support"].numpy(), task["labels"].argmax(1).tolist(), strict=True))
    result = served.adapt_and_predict(support, list(task["target"].numpy()))
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-4)
    with pytest.raises(TaskError, match=r"exactly 3 classes.*default model"):
        served.adapt_and_predict(support[:5], list(task["target"].numpy()))


def test_a_bundle_holds_its_weights_once_and_nothing_of_this_machine(ensemble_run, ensemble_bundle):
    for name in ("adapt.onnx", "predict.onnx"):
        constants = onnx.load(ensemble_bundle.folder / name).graph.initializer
        assert all(np.prod(tensor.dims) < 10 for tensor in constants if tensor.data_type == onnx.TensorProto.FLOAT)
    for path in ensemble_bundle.folder.iterdir():
        for place in (Path(__file__).parents[2], Path(sys.prefix), ensemble_run.folder.parents[1]):
            assert f"{place}/".encode() not in path.read_bytes(), path


def test_the_card_states_the_runs_facts(ensemble_run, ensemble_bundle):
    card = (ensemble_bundle.folder / "README.md").read_text(encoding="utf-8")
    best = max(epoch["validation"]["accuracy"] for epoch in ensemble_run.last().history)
    for fact in ("# pair", "| Classes | exactly 3 |", "6 updates of 3 tasks", "| north | training | 6 | 36 |"):
        assert fact in card
    assert f"{100 * best:.2f} ±" in card


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_the_check_notices_graphs_that_answer_otherwise(ensemble_run, ensemble_bundle, tmp_path, factor):
    folder = shutil.copytree(ensemble_bundle.folder, tmp_path / "bundle")
    weights = load_file(folder / "weights.safetensors")
    weights["member1.backbone.initial.output_weight"] *= factor
    save_file(weights, folder / "weights.safetensors")
    with pytest.raises(ModelError, match="differ from PyTorch"):
        check_graphs(ensemble_run.model(ensemble_run.last()), folder)


def test_export_replaces_only_a_bundle_only_when_forced_and_only_once_checked(
    ensemble_run, ensemble_bundle, tmp_path, monkeypatch
):
    graphs = {name: onnx.load(ensemble_bundle.folder / name) for name in ("adapt.onnx", "predict.onnx")}
    monkeypatch.setattr(exporting, "export_graphs", lambda model: graphs)
    out = shutil.copytree(FIXTURES / "bundle-v1", tmp_path / "bundle")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match="holds other files"):
        exporting.export_run(ensemble_run, tmp_path, force=True)
    with pytest.raises(OutputError, match="--force"):
        exporting.export_run(ensemble_run, out)
    with monkeypatch.context() as patch, pytest.raises(ModelError):
        patch.setattr("handful_training.export.check.TOLERANCE", -1)
        exporting.export_run(ensemble_run, out, force=True)
    assert read_bundle(out).model_id == read_bundle(FIXTURES / "bundle-v1").model_id

    exporting.export_run(ensemble_run, out, force=True).verify()
    assert (out / "notes.txt").exists() and not (out / "embed.onnx").exists()
    assert list(tmp_path.iterdir()) == [out]


def test_a_self_contained_copy_needs_no_download(tmp_path, toy_task, monkeypatch):
    whole = read_bundle(FIXTURES / "bundle-v1")
    folder = shutil.copytree(whole.folder, tmp_path / "weightless")
    graph = onnx.load(folder / "embed.onnx")
    kernel = max(graph.graph.initializer, key=lambda tensor: len(tensor.dims))
    save_file({"kernel": onnx.numpy_helper.to_array(kernel)}, tmp_path / "hub.safetensors")
    graph.graph.input.append(onnx.helper.make_tensor_value_info("trunk.kernel", kernel.data_type, kernel.dims))
    graph.graph.node.insert(0, onnx.helper.make_node("Identity", ["trunk.kernel"], [kernel.name]))
    graph.graph.initializer.remove(kernel)
    onnx.save(graph, folder / "embed.onnx")
    source = TrunkSource(repository="a/b", revision="c", filename="d", sha256="e", licence="MIT")
    files = whole.manifest.files | {"embed.onnx": exporting.file_checksum(folder / "embed.onnx")}
    manifest = whole.manifest.model_copy(update={"trunk": Trunk(source=source), "files": files})

    with monkeypatch.context() as patch:
        patch.setattr("handful.bundle.trunk.fetch_weights", lambda source: tmp_path / "hub.safetensors")
        copy = exporting.export_copy(
            dataclasses.replace(whole, folder=folder, manifest=manifest), tmp_path / "offline", self_contained=True
        )
    assert copy.manifest.trunk.source is None
    ours, theirs = (
        handful.load(each.folder, "cpu").adapt_and_predict(toy_task.support, toy_task.target) for each in (copy, whole)
    )
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-5)
