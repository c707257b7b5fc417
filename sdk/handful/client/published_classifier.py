"""A classifier that lives on a server."""

import os
from collections.abc import Awaitable, Generator, Iterable
from typing import Any, Generic, Self, TypeVar

from handful.client.publishing import PublishingClient
from handful.inputs import LabelsLike, SupportLike, TargetLike
from handful.predictions import OnError
from handful.result import Result
from handful.wire.published import Reference

Answer = TypeVar("Answer", covariant=True)


class PublishedClassifier(Generic[Answer]):
    """What `client.classifier` returns. Without a `version`, each call goes to the one that is current then."""

    def __init__(self, client: PublishingClient[Any], reference: Reference) -> None:
        self.name, self.version = reference.name, reference.version
        self._client, self._reference = client, reference

    def __repr__(self) -> str:
        return f"<handful classifier {self._reference} at {self._client.url}>"

    def predict(self, target: TargetLike, *, transductive: bool = True, on_error: OnError = "raise") -> Answer:
        """Label the targets. Only they are sent."""
        return self._client._outcome(self._client._predict_published(self._reference, target, transductive, on_error))

    def add(
        self,
        support: SupportLike,
        *,
        labels: LabelsLike | None = None,
        pile: TargetLike | None = None,
        remove: str | Iterable[str] = (),
        model: str | None = None,
        promote: bool = True,
        check: bool = True,
    ) -> Any:
        """Publish a version with these examples too, and return its number. A `pile` takes the old one's place."""
        edit = self._client._edit_published
        return self._client._outcome(
            edit(self._reference, support, labels, pile, _listed(remove), model, promote, check)
        )

    def remove(self, names: str | Iterable[str], *, promote: bool = True, check: bool = True) -> Any:
        """Publish a version without the examples of those names, and return its number."""
        edit = self._client._edit_published
        return self._client._outcome(edit(self._reference, remove=_listed(names), promote=promote, check=check))

    def examples(self) -> Any:
        """The names of each class's examples. It takes a key that may write."""
        return self._client._outcome(self._client._example_names(self._reference))

    def save(self, path: str | os.PathLike[str]) -> Any:
        """Download its classifier file. It takes a key that may write."""
        return self._client._outcome(self._client._download(self._reference, path))


class AsyncPublishedClassifier(PublishedClassifier[Awaitable[Result]]):
    """Its methods are awaited."""

    def __await__(self) -> Generator[None, None, Self]:
        """Making one sends nothing, but every other call of an `AsyncClient` is awaited, so this one may be."""
        yield from ()
        return self


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
