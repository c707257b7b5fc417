"""A support set that was adapted to once, here or on a server."""

import io
import os
from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar
from zipfile import ZipFile

from handful.core.files import saving
from handful.core.settings import Settings
from handful.inputs import Label, LabelsLike, Support, SupportLike, TargetLike, read_support
from handful.inputs.classifier_file import SIGNATURE, read_index, without_images
from handful.inputs.support import NONE_OF_THESE
from handful.inputs.support_edits import with_examples, without_examples
from handful.predictions import OnError

Answer = TypeVar("Answer", covariant=True)


class Engine(Protocol[Answer]):
    """The model or the server behind one classifier. It can be pickled."""

    settings: Settings

    def predict(self, target: TargetLike, *, transductive: bool, on_error: OnError) -> Answer: ...

    def adapt(self, support: Support) -> Any:
        """Another classifier, or what an AsyncClient gives for one."""

    def export_onnx(self, path: str | os.PathLike[str]) -> None: ...


class Classifier(Generic[Answer]):
    """What `adapt` returns. It never changes. It, and the file that it saves, work wherever a support does.

    If an AsyncClient made it, await `predict`, `add` and `remove`.
    """

    def __init__(self, data: bytes, engine: Engine[Answer]) -> None:
        """`data` is the classifier file."""
        index = read_index(ZipFile(io.BytesIO(data)), "the classifier")
        self.examples: dict[Label, list[str]] = {}
        """The names of each class's examples."""
        for example in index.examples:
            self.examples.setdefault(example.label, []).append(example.name)
        self.none_of_these = self.examples.pop(NONE_OF_THESE, [])
        """The names of the examples that belong to no class."""
        self.classes = list(self.examples)
        self.model = index.model
        self.model_id = index.model_id
        self.doubtful_support = index.doubtful_support
        self._data = data
        self._engine = engine

    def __repr__(self) -> str:
        return f"<handful.Classifier of {self.classes} by {self.model}>"

    def __bytes__(self) -> bytes:
        """The contents of its file."""
        return self._data

    def __reduce__(self) -> tuple[object, ...]:
        return Classifier, (self._data, self._engine)

    def predict(self, target: TargetLike, *, transductive: bool = True, on_error: OnError = "raise") -> Answer:
        """Label the targets, as `adapt_and_predict` does."""
        return self._engine.predict(target, transductive=transductive, on_error=on_error)

    def add(self, support: SupportLike, *, labels: LabelsLike | None = None) -> "Classifier[Answer]":
        """A new classifier with these examples too, of old classes or new ones. Only they are embedded.

        A picture that is already an example of another class moves.
        """
        settings = self._engine.settings
        old, new = read_support(self._data, settings), read_support(support, settings, labels)
        return self._engine.adapt(with_examples(old, new, settings))

    def remove(self, names: str | Iterable[str]) -> "Classifier[Answer]":
        """A new classifier without the examples of those names. A class goes with its last example."""
        settings = self._engine.settings
        old = read_support(self._data, settings)
        return self._engine.adapt(without_examples(old, [names] if isinstance(names, str) else names, settings))

    def save(self, path: str | os.PathLike[str], *, images: bool = True) -> None:
        """Write its file, whole or not at all. An earlier classifier is replaced, and no other file is.

        Without `images` the file holds only their features, and so serves only models with the same embedder.
        """
        with saving(path, "a classifier", SIGNATURE) as draft:
            draft.write_bytes(self._data if images else without_images(self._data))

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, from pixels to the answers of `transductive=False`, that runs without handful."""
        self._engine.export_onnx(path)
