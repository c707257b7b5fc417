"""A support set that was adapted to once, here or on a server."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import PurePosixPath
from typing import Any, Generic, Protocol, TypeVar
from zipfile import ZipFile

from handful.errors import TaskError
from handful.files import saving
from handful.inputs import Label, LabelsLike, Support, SupportLike, TargetLike, read_support
from handful.inputs.class_names import class_key
from handful.inputs.classifier_file import SIGNATURE, read_index, without_images
from handful.predictions import OnError
from handful.settings import Settings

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
        """A new classifier with these examples too, of old classes or new ones. Only they are embedded."""
        settings = self._engine.settings
        old, new = read_support(self._data, settings), read_support(support, settings, labels)
        sources, taken = list(old.sources), {source.name for source in old.sources}
        for source in new.sources:
            sources.append(replace(source, name=next(name for name in _names_like(source.name) if name not in taken)))
            taken.add(sources[-1].name)
        # A new spelling joins the class that it looks like, and classes that were stored apart stay apart.
        spelling = {(type(label), class_key(str(label))): label for label in old.classes}
        joined = [
            label if label in old.classes else spelling.get((type(label), class_key(str(label))), label)
            for label in new.labels
        ]
        pairs = zip(sources, old.labels + joined, strict=True)
        return self._engine.adapt(Support.from_pairs(pairs, settings, as_stored=True))

    def remove(self, names: str | Iterable[str]) -> "Classifier[Answer]":
        """A new classifier without the examples of those names. A class goes with its last example."""
        settings = self._engine.settings
        old = read_support(self._data, settings)
        unwanted = {names} if isinstance(names, str) else set(names)
        if missing := sorted(unwanted - {source.name for source in old.sources}, key=str):
            raise TaskError(
                f"the classifier has no example called {missing[0]!r}: its `examples` has the names,"
                f" such as {old.sources[0].name!r}"
            )
        kept = [pair for pair in zip(old.sources, old.labels, strict=True) if pair[0].name not in unwanted]
        return self._engine.adapt(Support.from_pairs(kept, settings, as_stored=True))

    def save(self, path: str | os.PathLike[str], *, images: bool = True) -> None:
        """Write its file, whole or not at all. An earlier classifier is replaced, and no other file is.

        Without `images` the file holds only their features, and so serves only models with the same embedder.
        """
        with saving(path, "a classifier", SIGNATURE) as draft:
            draft.write_bytes(self._data if images else without_images(self._data))

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, from pixels to the answers of `transductive=False`, that runs without handful."""
        self._engine.export_onnx(path)


def _names_like(name: str) -> Iterator[str]:
    """The name itself, then others: `cat/0` counts on, and `cat/a.jpg` becomes `cat/a (2).jpg`."""
    yield name
    folder, slash, last = name.rpartition("/")
    if last.isdecimal():
        yield from (f"{folder}{slash}{number}" for number in count(int(last) + 1))
    suffix = PurePosixPath(last).suffix
    yield from (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in count(2))
