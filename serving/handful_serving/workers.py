"""The worker processes: which GPU each has, and whether all of them still run."""

import os
from contextlib import suppress

import psutil

from handful.onnx import driver

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def list_gpus_for_workers() -> None:
    """In the command's process, whose environment the workers inherit. Counting the GPUs opens none."""
    if count := driver.gpu_count():
        named = os.environ.get(VISIBLE_GPUS) or ",".join(map(str, range(count)))
        os.environ[VISIBLE_GPUS] = ",".join(named.split(",")[:count])  # CUDA stops at the first that does not exist.


def claim_gpu(wanted: str, worker: int) -> str:
    """Hide the other GPUs from this worker, before CUDA starts in it. Returns the device to load models on.

    Workers count from 1, and take the GPUs in turn unless `wanted` names one.
    """
    kind, _, number = wanted.partition(":")
    if kind == "cpu" or not os.environ.get(VISIBLE_GPUS):
        return wanted
    gpus = os.environ[VISIBLE_GPUS].split(",")
    os.environ[VISIBLE_GPUS] = gpus[int(number) if number else (worker - 1) % len(gpus)]
    return kind


def running_workers() -> int:
    """Counted by one of them. All have the same parent, and their commands differ only in their later options."""
    own, count = psutil.Process(), 0
    for process in psutil.Process(own.ppid()).children():
        with suppress(psutil.Error):  # It has ended.
            count += process.cmdline()[:3] == own.cmdline()[:3]
    return count
