import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import handful

ROOT = Path(__file__).parents[2]
ERROR_CODES = {
    "HandfulError": "internal",
    "TaskError": "bad_task",
    "ImageError": "bad_image",
    "LimitError": "too_large",
    "ModelError": "bad_model",
    "UnknownModelError": "unknown_model",
    "OutputError": "bad_output",
    "SettingsError": "bad_setting",
    "ServerError": "server_error",
    "AccessError": "unauthorized",
    "BusyError": "busy",
    "DeadlineError": "deadline",
    "StoreError": "store_failed",
    "UnknownClassifierError": "unknown_classifier",
}
OTHER_NAMES = [
    "AsyncClient",
    "Classifier",
    "Client",
    "Features",
    "Model",
    "Prediction",
    "Project",
    "Result",
    "Text",
    "load",
    "run_batch",
]


def imported_packages(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.partition(".")[0]


def modules_after(code):
    script = f"import json, sys\n{code}\nprint(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout))


def test_the_public_names():
    assert sorted(handful.__all__) == sorted([*ERROR_CODES, *OTHER_NAMES])
    assert [getattr(handful, name).__name__ for name in handful.__all__] == handful.__all__


def test_every_error_has_one_root_and_keeps_its_code():
    errors = {name: getattr(handful, name) for name in ERROR_CODES}
    assert all(issubclass(error, handful.HandfulError) for error in errors.values())
    assert {name: error.code for name, error in errors.items()} == ERROR_CODES


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("sdk", {"torch", "bentoml", "handful_serving", "handful_training"}),
        ("serving", {"torch", "handful_training"}),
        ("training", {"bentoml", "handful_serving"}),
    ],
)
def test_imports_run_towards_the_sdk_and_never_to_pickle(folder, forbidden):
    packages = set(imported_packages(folder))
    assert "handful" in packages
    assert not packages & {*forbidden, "pickle"}


def test_the_command_and_a_local_prediction_import_nothing_that_they_do_not_use(toy_bundle, toy_task):
    call = f"load({str(toy_bundle)!r}, 'cpu').adapt_and_predict({str(toy_task.support)!r}, {str(toy_task.target)!r})"
    loaded = modules_after(f"import handful.cli.app; handful.{call}")
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "bentoml", "httpx", "huggingface_hub", "onnx", "ray"}


def test_a_client_needs_no_runtime():
    assert "onnxruntime" not in modules_after("from handful import Client")
