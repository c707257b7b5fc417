"""The work behind the methods of a classifier that a server made."""

import os
from functools import cached_property
from typing import Any

from handful.core.errors import ModelError
from handful.inputs import Support, TargetLike, read_support
from handful.predictions import OnError


class RemoteEngine:
    """It answers as its client does: at once, or with something to await."""

    def __init__(self, client: Any, data: bytes, model: str | None) -> None:
        self.settings = client.settings
        self._client, self._data, self._model = client, data, model

    def __reduce__(self) -> tuple[object, ...]:
        return RemoteEngine, (self._client, self._data, self._model)

    def predict(self, target: TargetLike, *, transductive: bool, on_error: OnError) -> Any:
        return self._client.adapt_and_predict(
            self._support, target, model=self._model, transductive=transductive, on_error=on_error
        )

    def adapt(self, support: Support) -> Any:
        return self._client.adapt(support, model=self._model)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        name = repr(self._model) if self._model else ""
        raise ModelError(
            "an export holds the model's weights, and a server does not hand them out: export from a local model, with"
            f" handful.load({name}).adapt(classifier).export_onnx(path)"
        )

    @cached_property
    def _support(self) -> Support:
        return read_support(self._data, self.settings)
