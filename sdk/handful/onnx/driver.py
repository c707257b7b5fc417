"""Questions to NVIDIA's driver, which is quick and quiet. ONNX Runtime lists CUDA whether or not there is a GPU."""

import ctypes
import os
from functools import cache

CAPABILITY_ATTRIBUTES = (75, 76)  # major and minor, in CUdevice_attribute


def gpu_count() -> int:
    """The GPUs that this process may use, after CUDA_VISIBLE_DEVICES."""
    return _start()[0]


def fork_fault() -> str | None:
    if _start()[1] == os.getpid():
        return None
    return (
        "CUDA does not survive a fork, and this process was forked after it started:"
        " load the model after the fork, start processes with 'spawn', or choose the device cpu"
    )


def newest_cuda() -> int:
    """The highest major version of CUDA that the driver runs."""
    return _ask("cuDriverGetVersion") // 1000


def capability(number: int) -> tuple[int, int]:
    gpu = _ask("cuDeviceGet", number)
    major, minor = (_ask("cuDeviceGetAttribute", attribute, gpu) for attribute in CAPABILITY_ATTRIBUTES)
    return major, minor


@cache
def _start() -> tuple[int, int]:
    """The count of GPUs, and the process that CUDA belongs to."""
    try:
        started = _library().cuInit(0) == 0
    except OSError:
        started = False
    return _ask("cuDeviceGetCount") if started else 0, os.getpid()


def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


def _ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    getattr(_library(), function)(ctypes.byref(answer), *arguments)
    return answer.value
