"""The choice of a device, on machines that are made up. tests/test_cuda.py has a real GPU."""

import os
import pickle

import numpy as np
import pytest

from handful import ModelError
from handful.onnx import device, driver, sessions
from handful.onnx.device import choose_device, gpu_number


@pytest.fixture
def machine(monkeypatch):
    """Two sound GPUs, where the probe runs on the CPU in their stead, but for what a test spoils."""

    def make(*, cuda=13, capability=(9, 0), failure=None, missing=(), built_with_cuda=True, process=None):
        def open_session(source, gpu, **options):
            session = sessions.open_session(source, None, **options)
            if failure:
                monkeypatch.setattr(session, "run", lambda *_: (_ for _ in ()).throw(RuntimeError(failure)))
            return session

        providers = [sessions.CUDA] * built_with_cuda + [sessions.CPU]
        monkeypatch.setattr(driver, "_start", lambda: (2, process or os.getpid()))
        monkeypatch.setattr(driver, "newest_cuda", lambda: cuda)
        monkeypatch.setattr(driver, "capability", lambda _: capability)
        monkeypatch.setattr(device, "open_session", open_session)
        monkeypatch.setattr(device, "_missing_libraries", lambda _: list(missing))
        monkeypatch.setattr(device.ort, "get_available_providers", lambda: providers)
        monkeypatch.setattr(device.ort, "cuda_version", "13.0", raising=False)
        monkeypatch.setattr(device.ort, "preload_dlls", lambda: print("Failed to load libcufft.so.12"))

    device._runtime_fault.cache_clear()
    yield make
    device._runtime_fault.cache_clear()


@pytest.mark.parametrize(("wanted", "number"), [("auto", 0), ("cuda", 0), ("cuda:1", 1)])
def test_a_gpu_is_called_cuda_and_keeps_its_number(machine, capsys, wanted, number):
    machine()
    chosen = choose_device(wanted)
    assert (chosen, gpu_number(chosen)) == ("cuda", number)
    assert gpu_number(choose_device(pickle.loads(pickle.dumps(chosen)))) == number
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"failure": "no cuDNN", "missing": ["cuDNN"]}, r"cannot load cuDNN for CUDA 13: pip install 'handful\[cuda"),
        ({"failure": "error 35", "cuda": 12, "missing": ["cuDNN"]}, "driver is too old .* 580 or later, or .*<1.27'$"),
        ({"failure": "error 35", "cuda": 11}, "driver is too old .* 580 or later$"),
        ({"failure": "no kernel image", "capability": (7, 0), "cuda": 12}, r"dropped .* 7\.0: .*cudnn-cu12<9.11"),
        ({"failure": "out of\nmemory"}, "GPU 0 failed a trial run: out of memory"),
        ({"built_with_cuda": False}, "built without CUDA: pip uninstall"),
        ({"process": -1}, "does not survive a fork"),
    ],
)
def test_auto_falls_back_and_cuda_fails_with_the_true_reason(machine, caplog, capsys, fault, reason):
    machine(**fault)
    with pytest.raises(ModelError, match=reason) as refusal:
        choose_device("cuda")
    assert choose_device("auto") == "cpu"
    assert caplog.messages == [f"running on the CPU: {refusal.value}"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("wanted", ["gpu", "cuda:", "cuda:-1", "cuda:2", "cpu:0", None, np.nan])
def test_a_device_that_is_not_there_is_refused(machine, wanted):
    machine()
    with pytest.raises(ModelError, match=r"there is no (device|GPU)"):
        choose_device(wanted)
