"""Which device the graphs run on, and why a GPU cannot be used."""

import ctypes
import io
import logging
import os
import re
from contextlib import redirect_stdout
from functools import cache
from typing import Literal, TypeAlias, cast

import numpy as np

from handful.core.errors import ModelError
from handful.onnx import driver
from handful.onnx.sessions import CUDA, one_line, open_session, ort

logger = logging.getLogger(__name__)

Device: TypeAlias = Literal["cpu", "cuda"]

INSTALL = "pip install 'handful[cuda]'"
OLDEST_DRIVERS = {12: 525, 13: 580}  # By the major version of CUDA.
OLDEST_GPU = (7, 5)  # CUDA 13 and cuDNN 9.11 dropped the compute capabilities below it.
# In a new environment, since the cuDNN wheels for two versions of CUDA overwrite each other.
INSTALL_FOR_CUDA_12 = "in a new environment pip install handful 'onnxruntime-gpu[cuda,cudnn]<1.27'"
# cuDNN is loaded at the first Conv and cuBLAS at the first MatMul, so a session that merely opens proves nothing.
PROBE = """<ir_version: 8, opset_import: ["": 17]>
probe (float[1, 1, 2, 2] x) => (float[1, 1, 1, 1] y) { sum = Conv(x, x)  square = MatMul(sum, sum)  y = Relu(square) }
"""


class Gpu(str):
    """Equal to "cuda", which is all that most callers care about, and knows which GPU it is."""

    number = 0


def gpu_number(device: Device) -> int | None:
    return None if device == "cpu" else getattr(device, "number", 0)


def choose_device(wanted: str) -> Device:
    """`wanted` is auto, cpu, cuda, or cuda:N for one GPU of several."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", str(wanted)):
        raise ModelError(f"there is no device called {wanted!r}: choose from auto, cpu, cuda, or cuda:N for GPU N")
    if wanted == "cpu" or (wanted == "auto" and driver.gpu_count() == 0):
        return "cpu"
    gpu = Gpu("cuda")
    gpu.number = wanted.number if isinstance(wanted, Gpu) else int(str(wanted).partition(":")[2] or 0)
    if (fault := _fault(gpu.number)) is None:
        return cast(Device, gpu)
    if wanted != "auto":
        raise ModelError(fault)
    logger.warning("running on the CPU: %s", fault)
    return "cpu"


def worker_devices(wanted: str) -> list[str]:
    """The devices for workers to take in turn: every GPU, unless `wanted` names one or comes to the CPU."""
    if choose_device(wanted) == "cpu":
        return ["cpu"]
    return [wanted] if ":" in wanted else [f"cuda:{number}" for number in range(driver.gpu_count())]


def _fault(number: int) -> str | None:
    """Why that GPU cannot be used, and what to do about it."""
    count = driver.gpu_count()
    if count == 0:
        return "the device cuda needs an NVIDIA GPU and its driver, and none was found: choose cpu or auto"
    if number >= count:
        return f"there is no GPU {number}: the last is cuda:{count - 1}"
    return driver.fork_fault() or _runtime_fault(number)


@cache
def _runtime_fault(number: int) -> str | None:
    if CUDA not in ort.get_available_providers():
        return (
            "there is a GPU, but this ONNX Runtime was built without CUDA:"
            f" pip uninstall onnxruntime onnxruntime-gpu, then {INSTALL}"
        )
    if (failure := _probe(number)) is None:
        return None
    major = int(ort.cuda_version.split(".")[0])
    if (capability := driver.capability(number)) < OLDEST_GPU:
        return (
            f"CUDA 13 and cuDNN 9.11 dropped GPUs of compute capability {capability[0]}.{capability[1]}:"
            f" choose cpu, or {INSTALL_FOR_CUDA_12} 'nvidia-cudnn-cu12<9.11'"
        )
    if (newest := driver.newest_cuda()) < major:
        series = f" to {OLDEST_DRIVERS[major]} or later" if major in OLDEST_DRIVERS else ""
        or_older = f", or {INSTALL_FOR_CUDA_12}" if newest >= 12 else ""
        return f"the NVIDIA driver is too old for CUDA {major}: update it{series}{or_older}"
    if missing := _missing_libraries(major):
        return f"there is a GPU, but ONNX Runtime cannot load {' or '.join(missing)} for CUDA {major}: {INSTALL}"
    return f"GPU {number} failed a trial run: {failure}"


def _probe(number: int) -> str | None:
    """What goes wrong when a small graph runs on that GPU."""
    from onnx.parser import parse_model

    try:
        with redirect_stdout(io.StringIO()):  # It prints its complaints, where a command's JSON goes.
            ort.preload_dlls()
            session = open_session(parse_model(PROBE).SerializeToString(), number, threads=1, fixed_shapes=True)
        session.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
    except Exception as error:  # ONNX Runtime's errors share no other base.
        return one_line(error)
    return None


def _missing_libraries(major: int) -> list[str]:
    stems = {"cuBLAS": ("cublas", major), "cuDNN": ("cudnn", 9), "the CUDA runtime": ("cudart", major)}
    missing = []
    for name, (stem, version) in stems.items():
        try:
            ctypes.CDLL(f"{stem}64_{version}.dll" if os.name == "nt" else f"lib{stem}.so.{version}")
        except OSError:
            missing.append(name)
    return missing
