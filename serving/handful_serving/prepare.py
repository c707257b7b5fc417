"""Get a model ready to load: check it, try the device, and download and build its trunk.

Building takes several times the trunk's size in memory, and trying a GPU keeps part of it until the process ends, so
this can run in a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

from handful.bundle import Bundle, read_bundle
from handful.bundle.trunk import embed_graph
from handful.core.errors import HandfulError, ModelError
from handful.onnx.device import choose_device


def prepare(bundle: Bundle, device: str, cache: Path) -> None:
    bundle.verify()
    cuda = choose_device(device) == "cuda"
    if trunk := bundle.manifest.trunk:
        embed_graph(bundle.folder, trunk, cuda=cuda, cache=cache)


def prepare_apart(bundle: Bundle, device: str, cache: Path) -> None:
    command = [sys.executable, "-m", __name__, str(bundle.folder), device, str(cache)]
    # A Bento's code is found only through `sys.path`.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
    ended = subprocess.run(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if ended.returncode:
        unexplained = f"preparing the model {bundle.name} ended with status {ended.returncode}: see the server's log"
        raise ModelError(ended.stdout.strip() or unexplained)


if __name__ == "__main__":
    folder, wanted, cache_folder = sys.argv[1:]
    try:
        prepare(read_bundle(Path(folder)), wanted, Path(cache_folder))
    except HandfulError as error:
        print(error)
        sys.exit(1)
