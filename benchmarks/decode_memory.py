"""Memory for four 5,400 x 5,400 16-bit RGBA PNGs in one call, and in one request to a real server. Linux only.

python -m benchmarks.decode_memory
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import httpx
import imagecodecs
import numpy as np

import handful
from tests.live_server import ROOT, live_server

SIDE = 5400
SUPPORT = sorted((ROOT / "examples/clothing/support").glob("*/*"))


def write_images(folder: Path) -> list[Path]:
    """Gradients of 12-bit values, so that the files are small."""
    paths = [folder / f"{number}.png" for number in range(4)]
    for number, path in enumerate(paths):
        row = np.linspace((number, 4095, 0, 4095), (4095, 0, 2000, 2000), SIDE).astype(np.uint16)
        path.write_bytes(imagecodecs.png_encode(np.tile(row, (SIDE, 1, 1)), level=1))
    return paths


def gigabytes(pid: int | str, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e9


def measure(name: str, pid: int | str, label: Callable[[list[Path]], object], images: list[Path]) -> None:
    label(SUPPORT[:1])
    before = gigabytes(pid, "VmRSS")
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Forgets the peak so far.
    label(images)
    peak, after = gigabytes(pid, "VmHWM"), gigabytes(pid, "VmRSS")
    print(f"{name}: {before:.2f} GB before, {peak:.2f} GB at peak, {after:.2f} GB after")


def post(url: str, targets: list[Path]) -> None:
    parts = [("support", path) for path in SUPPORT] + [("target", path) for path in targets]
    files = [(role, (path.name, path.read_bytes())) for role, path in parts]
    labels = {"labels": [path.parent.name for path in SUPPORT]}
    httpx.post(f"{url}/adapt_and_predict", files=files, data=labels, timeout=600, trust_env=False).raise_for_status()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        images, model = write_images(Path(folder)), handful.load()
        measure("local", "self", lambda targets: model.adapt_and_predict(SUPPORT[0].parents[1], targets), images)
        with live_server(folder) as server:
            worker = max(server.workers, key=lambda process: process.memory_info().rss)
            measure("server's worker", worker.pid, lambda targets: post(server.url, targets), images)


if __name__ == "__main__":
    main()
