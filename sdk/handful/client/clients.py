"""`Client` and `AsyncClient`. They differ only in how they wait."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any, Self

import httpx
from tenacity import nap

from handful.classifier import Classifier
from handful.client.published_classifier import AsyncPublishedClassifier, PublishedClassifier
from handful.client.publishing import PublishingClient, VersionNumber
from handful.core.threads import Outcome
from handful.features.value import Features
from handful.inputs import LabelsLike, SupportLike, TargetLike
from handful.predictions import OnError
from handful.result import Result
from handful.wire.protocol import ServedModel
from handful.wire.published import Published, Reference, Version

MOST_IN_FLIGHT = 32


def _finish(call: Coroutine[Any, Any, Outcome]) -> Outcome:
    """A `Client` blocks where an `AsyncClient` would yield, so its coroutines end in one step, with no event loop."""
    try:
        call.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("a blocking call was suspended")


class Client(PublishingClient[httpx.Client]):
    """A handful server, with the calls of a local model. Threads may share it."""

    _http_class, _transport_class = httpx.Client, httpx.HTTPTransport

    def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        labels: LabelsLike | None = None,
        model: str | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the targets as `Model.adapt_and_predict` does, with the server's default model or the one named."""
        return _finish(self._predict(support, target, labels, model, transductive, on_error))

    def adapt(
        self,
        support: SupportLike,
        *,
        labels: LabelsLike | None = None,
        pile: TargetLike | None = None,
        model: str | None = None,
    ) -> Classifier[Result]:
        """Adapt once, to predict often. The classifier stays with you, and works with any server."""
        return _finish(self._adapt(support, labels, pile, model))

    def embed(self, images: TargetLike, *, model: str | None = None, on_error: OnError = "raise") -> Features:
        """The images' features, as `Model.embed` gives them. A large pile takes several requests."""
        return _finish(self._embed(images, model, on_error))

    def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        return _finish(self._retried(self._fetch_catalog)).models

    def publish(
        self,
        name: str,
        support: SupportLike,
        pile: TargetLike | None = None,
        *,
        labels: LabelsLike | None = None,
        model: str | None = None,
        promote: bool = True,
        check: bool = True,
    ) -> VersionNumber:
        """Keep a classifier on the server under that name, and return the number of the new version.

        Args:
            support: any support, or a classifier or its file.
            model: by default the server's. A classifier keeps its own, and words get one that reads them.
            promote: whether the new version becomes the current one. The first always does.
            check: whether to cross-validate it, which takes up to ten more adaptations.
        """
        return _finish(self._publish(name, support, pile, labels, model, promote, check))

    def classifier(self, name: str, version: int | None = None) -> PublishedClassifier[Result]:
        """A published classifier, to predict with. `name` may end in its version, as `clothes@2`."""
        return PublishedClassifier(self, Reference.parse(name, version))

    def classifiers(self) -> list[Published]:
        """Those that this key may use, by name."""
        return _finish(self._classifiers())

    def versions(self, name: str) -> list[Version]:
        """Oldest first."""
        return _finish(self._versions(name))

    def promote(self, name: str, version: int) -> None:
        """Make that version the current one. An older one is a rollback."""
        _finish(self._promote(name, version))

    def unpublish(self, name: str, version: int | None = None) -> None:
        """Delete a classifier and its examples for good, or only one version that is not the current one."""
        _finish(self._unpublish(name, version))

    def close(self) -> None:
        if http := self._give_up_http():
            http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outcome(self, call: Coroutine[Any, Any, Outcome]) -> Outcome:
        return _finish(call)

    async def _blocking(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        return work(*arguments)

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request)

    async def _sleep(self, seconds: float) -> None:
        nap.sleep(seconds)


class AsyncClient(PublishingClient[httpx.AsyncClient]):
    """`Client` for asyncio. Files are read and images shrunk in threads, off the event loop."""

    _http_class, _transport_class = httpx.AsyncClient, httpx.AsyncHTTPTransport

    @cached_property
    def _in_flight(self) -> asyncio.Semaphore:
        """Gathering a thousand calls should overflow neither the server's queue nor this process's memory."""
        return asyncio.Semaphore(MOST_IN_FLIGHT)

    async def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        labels: LabelsLike | None = None,
        model: str | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the targets as `Model.adapt_and_predict` does, with the server's default model or the one named."""
        return await self._predict(support, target, labels, model, transductive, on_error)

    async def adapt(
        self,
        support: SupportLike,
        *,
        labels: LabelsLike | None = None,
        pile: TargetLike | None = None,
        model: str | None = None,
    ) -> Classifier[Awaitable[Result]]:
        """Adapt once, to predict often. The classifier's `predict`, `add` and `remove` are awaited too."""
        return await self._adapt(support, labels, pile, model)

    async def embed(self, images: TargetLike, *, model: str | None = None, on_error: OnError = "raise") -> Features:
        """The images' features, as `Model.embed` gives them. A large pile takes several requests."""
        return await self._embed(images, model, on_error)

    async def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        return (await self._retried(self._fetch_catalog)).models

    async def publish(
        self,
        name: str,
        support: SupportLike,
        pile: TargetLike | None = None,
        *,
        labels: LabelsLike | None = None,
        model: str | None = None,
        promote: bool = True,
        check: bool = True,
    ) -> VersionNumber:
        """As `Client.publish`."""
        return await self._publish(name, support, pile, labels, model, promote, check)

    def classifier(self, name: str, version: int | None = None) -> AsyncPublishedClassifier:
        """A published classifier, to predict with. `name` may end in its version, as `clothes@2`."""
        return AsyncPublishedClassifier(self, Reference.parse(name, version))

    async def classifiers(self) -> list[Published]:
        """Those that this key may use, by name."""
        return await self._classifiers()

    async def versions(self, name: str) -> list[Version]:
        """Oldest first."""
        return await self._versions(name)

    async def promote(self, name: str, version: int) -> None:
        """Make that version the current one. An older one is a rollback."""
        await self._promote(name, version)

    async def unpublish(self, name: str, version: int | None = None) -> None:
        """Delete a classifier and its examples for good, or only one version that is not the current one."""
        await self._unpublish(name, version)

    async def close(self) -> None:
        if http := self._give_up_http():
            await http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _outcome(self, call: Coroutine[Any, Any, Outcome]) -> Awaitable[Outcome]:
        return call

    async def _blocking(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        return await asyncio.to_thread(work, *arguments)

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
