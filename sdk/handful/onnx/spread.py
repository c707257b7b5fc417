"""Several workers on several GPUs."""

from handful.onnx import driver
from handful.onnx.device import choose_device


def worker_devices(wanted: str) -> list[str]:
    """The devices for workers to take in turn: every GPU, unless `wanted` names one or comes to the CPU."""
    if choose_device(wanted) == "cpu":
        return ["cpu"]
    return [wanted] if ":" in wanted else [f"cuda:{number}" for number in range(driver.gpu_count())]
