"""What a host needs that has Python, a CUDA build of torch, torchvision and this checkout, but no network."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu import parts

ROOT = Path(__file__).resolve().parents[2]
PART_BYTES = 50 << 20  # with the checkout, under 64 MiB
PIP = [sys.executable, "-m", "pip", "--quiet"]
TOOLS = ["hypothesis", "pandas", "psutil", "pytest", "pytest-xdist", "scikit-learn"]
PEERS = ["easyfsl", "higher"]  # without their dependencies, which would bring another torch
# Apart, so that new data need not travel with the wheels, and training can start before the largest has arrived.
ARCHIVES = ("wheels", "data", "serving")


def pack_software(out: Path, models: Sequence[str], python_version: str | None, host_has: Sequence[str]) -> None:
    from huggingface_hub import snapshot_download
    from packaging.utils import canonicalize_name, parse_wheel_filename

    from handful.bundle import open_bundle
    from handful.core.settings import Settings

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    training = [each for each in project["optional-dependencies"]["train"] if not each.startswith(("torch", "timm"))]
    with tempfile.TemporaryDirectory() as wheels, tempfile.TemporaryDirectory() as runtime:
        download = [*PIP, "download", "--only-binary=:all:", f"--dest={wheels}"]
        download += [f"--python-version={python_version}"] if python_version else []
        subprocess.run([*download, *project["dependencies"], *training, *TOOLS], check=True)
        subprocess.run([*download, "--no-deps", *PEERS], check=True)
        for wheel in Path(wheels).iterdir():
            name = parse_wheel_filename(wheel.name)[0]
            if name in map(canonicalize_name, host_has):
                wheel.unlink()
            elif name == "onnxruntime-gpu":
                wheel.rename(Path(runtime, wheel.name))
        parts.pack({".": Path(wheels)}, out, "wheels", PART_BYTES)

        serving = {".": Path(runtime)}
        trunks = [open_bundle(name, Settings.from_environment()).manifest.trunk for name in models]
        for source in [source for trunk in trunks if trunk for source in trunk.sources]:
            files = ["config.json", source.filename]
            trunk = Path(snapshot_download(source.repository, revision=source.revision, allow_patterns=files))
            serving[f"hub/{trunk.relative_to(trunk.parents[2]).as_posix()}"] = trunk
        parts.pack(serving, out, "serving", PART_BYTES)


def install(inputs: Path) -> Path:
    """Unpack what has arrived, and make it importable here and in child processes. Returns the data folder."""
    unpacked = inputs.resolve() / "unpacked"
    paths = [str(ROOT / name) for name in ("sdk", "serving", "training")]
    for name in ARCHIVES:
        if parts.exist(inputs, name):
            parts.unpack(inputs, name, unpacked / name)
        if wheels := sorted((unpacked / name).glob("*.whl")):
            paths.append(str(_installed(wheels, unpacked / f"{name}-packages")))
    sys.path[:0] = paths
    caches = {"HF_HUB_CACHE": str(unpacked / "serving/hub")}
    os.environ |= {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1", **caches}
    return unpacked / "data"


def _installed(wheels: Sequence[Path], packages: Path) -> Path:
    if not packages.exists():
        with tempfile.TemporaryDirectory(dir=packages.parent) as scratch:
            draft = Path(scratch, "packages")
            subprocess.run(
                [*PIP, "install", "--no-index", "--no-deps", "--no-compile", f"--target={draft}", *wheels], check=True
            )
            if (draft / "onnxruntime").exists():
                _share_cuda_libraries(draft)
            draft.rename(packages)
    return packages


def _share_cuda_libraries(packages: Path) -> None:
    """ONNX Runtime looks for cuDNN and cuBLAS in `nvidia` beside itself. torch brought the same wheels."""
    spec = importlib.util.find_spec("nvidia")
    for folder in map(Path, spec.submodule_search_locations or () if spec else ()):
        if (folder / "cudnn").is_dir():
            (packages / "nvidia").symlink_to(folder)
            return
    print("torch brought no cuDNN, so ONNX Runtime will need the system's", file=sys.stderr)
