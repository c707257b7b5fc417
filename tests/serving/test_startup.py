import os
import shutil
import subprocess
import sys

import numpy as np
import openapi_spec_validator
import pytest
import yaml

import handful
from handful.bundle import read_bundle
from handful.bundle.manifest import Trunk
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf, prepare_default
from handful_serving.workers import claim_gpu, list_gpus_for_workers
from tests import toy
from tests.live_server import ROOT, LiveServer, bentoml_environment, live_server


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"HANDFUL_MAX_QUEUE": "many"}, "HANDFUL_MAX_QUEUE=many cannot be used"),
        ({"HANDFUL_MODEL": "huge"}, "no model called 'huge'"),
    ],
)
def test_a_bad_setting_stops_the_start_with_one_line(tmp_path, variables, words):
    server = LiveServer(tmp_path, **variables)
    server.launch()
    try:
        assert server.process.wait(120) == 1
    finally:
        server.kill()
    (line,) = server.log.splitlines()
    assert words in line


def test_usage_reports_are_off_even_though_the_command_has_looked_already(monkeypatch):
    monkeypatch.delenv("BENTOML_DO_NOT_TRACK", raising=False)
    script = (
        "from bentoml._internal.utils.analytics.usage_stats import do_not_track;"
        "print(do_not_track()); from handful_serving import Handful; print(do_not_track())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_the_catalog_says_what_a_model_would_still_download(toy_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    catalog = Shelf(ServerSettings(model=str(toy_bundle), cache=tmp_path, device="cpu")).catalog()
    assert catalog.served("default").download_bytes == 0
    assert 80e6 < catalog.served("fast").download_bytes < 100e6  # DINOv2-S has 22 million float32 weights.


def test_workers_divide_the_cores(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    assert ServerSettings(workers=4).for_worker("cpu").threads == 2
    assert ServerSettings(workers=16).for_worker("cpu").threads == 1
    assert ServerSettings(workers=4, threads=3).for_worker("cpu").threads == 3


@pytest.mark.parametrize(
    ("visible", "wanted", "device", "gpus"),
    [
        ("", "auto", "auto", ["0", "1", "0"]),
        ("", "cuda", "cuda", ["0", "1", "0"]),
        ("", "cuda:1", "cuda", ["1"] * 3),
        ("5,GPU-a1,99", "cuda", "cuda", ["5", "GPU-a1", "5"]),
        ("5,3", "cuda:1", "cuda", ["3"] * 3),
        ("", "cpu", "cpu", ["0,1"] * 3),
    ],
)
def test_each_worker_sees_its_own_gpu_alone(monkeypatch, visible, wanted, device, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr("handful.onnx.driver.gpu_count", lambda: 2)
    list_gpus_for_workers()
    inherited = os.environ["CUDA_VISIBLE_DEVICES"]
    monkeypatch.setattr("handful.onnx.driver.gpu_count", lambda: pytest.fail("CUDA started with every GPU"))
    for worker, gpu in enumerate(gpus, start=1):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited)
        assert (claim_gpu(wanted, worker), os.environ["CUDA_VISIBLE_DEVICES"]) == (device, gpu)


def test_the_commands_own_process_leaves_trying_a_gpu_to_another(monkeypatch, toy_bundle):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")  # The other process finds none.
    monkeypatch.setattr("handful.onnx.driver.gpu_count", lambda: 2)
    monkeypatch.setattr("handful.onnx.device._fault", lambda number: pytest.fail("a GPU was opened"))
    prepare_default(ServerSettings(model=str(toy_bundle), device="auto"))
    with pytest.raises(handful.ModelError, match=r"^the device cuda needs an NVIDIA GPU"):
        prepare_default(ServerSettings(model=str(toy_bundle), device="cuda"))


def test_a_bento_holds_its_code_models_and_trunk(tmp_path):
    bundle = toy.write_bundle(tmp_path / "mine")
    manifest = read_bundle(bundle).manifest.model_copy(update={"trunk": Trunk(precision="int8")})
    (bundle / "manifest.json").write_text(manifest.model_dump_json())  # Such a trunk is built into the cache.
    expected = handful.load(bundle).adapt_and_predict(toy.support(), toy.targets()[0])

    # Without the shipped models, whose trunk is a download.
    shutil.copytree(ROOT / "models/encoders", (shipped := tmp_path / "shipped") / "encoders")
    shutil.copytree(ROOT / "models/words", shipped / "words")
    script = "import pathlib, handful.bundle.catalog as c, bentoml_cli.cli as b; "
    script += f"c.SHIPPED = pathlib.Path({str(shipped)!r}); b.cli()"
    environment = bentoml_environment(tmp_path, HANDFUL_MODEL=bundle, HANDFUL_DEVICE="cpu")
    subprocess.run([sys.executable, "-c", script, "build", "--version", "one"], cwd=ROOT, env=environment, check=True)
    shutil.rmtree(bundle)

    bento = tmp_path / "bentoml" / "bentos" / "handful_server" / "one"
    packed = {path.name for path in (bento / "src").iterdir()}
    assert {"handful", "handful_serving", "cache"} <= packed
    assert not packed & {"tests", "training", "docs"}
    assert "onnxruntime" in (bento / "env" / "python" / "requirements.txt").read_text()
    openapi_spec_validator.validate(yaml.safe_load((bento / "apis" / "openapi.yaml").read_text()))

    cached = sorted((bento / "src" / "cache").rglob("*"))
    empty_cache = tmp_path / "cache"
    with (
        live_server(tmp_path, arguments=["handful_server:one"], HANDFUL_CACHE=empty_cache, HF_HUB_OFFLINE=1) as server,
        handful.Client(server.url) as client,
    ):
        result = client.adapt_and_predict(toy.support(), toy.targets()[0])
        client.adapt_and_predict(toy.support(), toy.targets()[0], transductive=False)  # It runs another graph.
    assert result.model_id == expected.model_id
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    assert not empty_cache.exists()
    assert sorted((bento / "src" / "cache").rglob("*")) == cached
