"""Label a pile of images from a few examples of each class. Start with `load` or `Client`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from handful.core.errors import (
    AccessError,
    BusyError,
    DeadlineError,
    HandfulError,
    ImageError,
    LimitError,
    ModelError,
    OutputError,
    ServerError,
    SettingsError,
    StoreError,
    TaskError,
    UnknownClassifierError,
    UnknownModelError,
)

if TYPE_CHECKING:
    from handful.batch import run_batch
    from handful.classifier import Classifier
    from handful.client import AsyncClient, Client
    from handful.features.value import Features
    from handful.inputs.text import Text
    from handful.model import Model, load
    from handful.predictions import Prediction
    from handful.project import Project
    from handful.result import Result

# Imported on first use: a client needs no ONNX Runtime, and a local model no HTTP.
_MODULE_OF = {
    "AsyncClient": "client",
    "Classifier": "classifier",
    "Client": "client",
    "Features": "features.value",
    "Model": "model",
    "Prediction": "predictions",
    "Project": "project",
    "Result": "result",
    "Text": "inputs.text",
    "load": "model",
    "run_batch": "batch",
}

__all__ = [
    "AccessError",
    "AsyncClient",
    "BusyError",
    "Classifier",
    "Client",
    "DeadlineError",
    "Features",
    "HandfulError",
    "ImageError",
    "LimitError",
    "Model",
    "ModelError",
    "OutputError",
    "Prediction",
    "Project",
    "Result",
    "ServerError",
    "SettingsError",
    "StoreError",
    "TaskError",
    "Text",
    "UnknownClassifierError",
    "UnknownModelError",
    "load",
    "run_batch",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("handful")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(import_module(f"handful.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
