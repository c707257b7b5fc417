"""What CI relies on: no silent skips, and one ONNX Runtime on every platform."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
SKIPS = """
import pytest

@pytest.mark.cuda
def test_gpu(): pytest.skip()

@pytest.mark.skip
def test_marked(): pass

def test_missing(): pytest.importorskip("no_such_library")
"""


@pytest.mark.parametrize(("ci", "summary"), [("", "4 skipped"), ("true", "1 failed, 1 skipped, .*2 errors")])
def test_in_ci_only_a_gpus_test_may_skip(tmp_path, ci, summary):
    (tmp_path / "test_cases.py").write_text(SKIPS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_library')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--continue-on-collection-errors", tmp_path]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert re.search(summary, run.stdout.splitlines()[-1])
    assert bool(run.returncode) == bool(ci)


@pytest.mark.parametrize(
    ("system", "machine", "has_cuda"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("win32", "AMD64", True),
        ("linux", "ppc64le", False),
        ("win32", "ARM64", False),
        ("darwin", "arm64", False),
        ("darwin", "x86_64", False),
    ],
)
def test_each_platform_gets_one_onnx_runtime_since_two_overwrite_each_other(system, machine, has_cuda):
    def runtimes(lines):
        wanted = [Requirement(line) for line in lines if line.startswith("onnxruntime")]
        return [
            each.name for each in wanted if each.marker.evaluate({"sys_platform": system, "platform_machine": machine})
        ]

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert runtimes(project["dependencies"]) == ["onnxruntime-gpu" if has_cuda else "onnxruntime"]
    assert runtimes(project["optional-dependencies"]["cuda"]) == ["onnxruntime-gpu"] * has_cuda
