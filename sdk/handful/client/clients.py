"""`Client` and `AsyncClient`. They differ only in how they wait."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import httpx
from tenacity import AsyncRetrying, Retrying

from handful.classifier import Classifier
from handful.client.call import AdaptCall, Answer, Call, PredictCall
from handful.client.connection import DEFAULT_URL, Connection, parse_url
from handful.client.embedding import EmbedCall, joined
from handful.client.failures import expecting_handful, retry_policy, translated_errors
from handful.client.images import Shrinker
from handful.client.remote_classifier import RemoteEngine
from handful.core.errors import LimitError, ServerError, UnknownModelError
from handful.core.settings import Settings
from handful.features.value import Features
from handful.inputs import LabelsLike, SupportLike, TargetLike, read_support, read_targets
from handful.predictions import OnError, check_on_error
from handful.result import Result
from handful.wire.protocol import Catalog, ModelChangedError, ServedModel

# A minute past the server's default deadline, so that its own answer arrives first.
DEFAULT_TIMEOUT_SECONDS = 16 * 60
MOST_IN_FLIGHT = 32


Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _BaseClient(Generic[Http]):
    _http_class: type[Http]
    _transport_class: type[httpx.HTTPTransport | httpx.AsyncHTTPTransport]

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
        retries: int = 5,
    ) -> None:
        """
        Args:
            url: the server's address. Nothing is sent before the first call.
            api_key: by default, `HANDFUL_API_KEY`.
            timeout: the seconds to wait for an answer, or None for no limit.
            retries: how often to try again when the server is busy or the connection fails.
        """
        self.settings = Settings.from_environment()
        self._shrinker = Shrinker(self.settings)
        self._retry_policy = retry_policy(retries)
        self._catalog: Catalog | None = None
        self._connection = Connection(parse_url(url), (api_key or self.settings.api_key or "").strip(), timeout)
        self.url = str(self._connection.url.copy_with(userinfo=b""))
        self._arguments = (url, api_key, timeout, retries)
        self._opened: dict[int, Http] = {}
        self._is_closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy connects anew. It holds the key only if that was an argument, and else reads its own environment."""
        return type(self), self._arguments

    @property
    def _http(self) -> Http:
        """Made at the first call in each process: a child that shared its parent's sockets would read its answers."""
        if self._is_closed:
            raise ServerError("this client is closed: pass its classifiers as the support of a new client's calls")
        if (process_id := os.getpid()) not in self._opened:
            options = self._connection.client_options(self._transport_class)
            self._opened.setdefault(process_id, self._http_class(**options))
        return self._opened[process_id]

    def _give_up_http(self) -> Http | None:
        self._is_closed = True
        return self._opened.pop(os.getpid(), None)

    def __repr__(self) -> str:
        return f"<handful.{type(self).__name__} of {self.url}>"

    def _adapt_call(self, support: SupportLike, labels: LabelsLike | None, model: str | None) -> AdaptCall:
        return AdaptCall(model, self._shrinker, read_support(support, self.settings, labels))

    def _predict_call(
        self,
        support: SupportLike,
        target: TargetLike,
        labels: LabelsLike | None,
        model: str | None,
        transductive: bool,
        on_error: OnError,
    ) -> PredictCall:
        examples, targets = read_support(support, self.settings, labels), read_targets(target, self.settings, on_error)
        check_on_error(on_error)
        return PredictCall(model, self._shrinker, examples, targets, transductive, on_error)

    def _embed_call(self, images: TargetLike, model: str | None, on_error: OnError) -> EmbedCall:
        check_on_error(on_error)
        return EmbedCall(model, self._shrinker, read_targets(images, self.settings, on_error), on_error)

    def _known_catalog(self, model: str | None) -> Catalog | None:
        """The last one, unless it predates the loading of that model."""
        catalog = self._catalog
        served = catalog and catalog.find(model)
        return catalog if served and served.device else None

    def _keep_catalog(self, response: httpx.Response) -> Catalog:
        with expecting_handful(self.url):
            self._catalog = catalog = Catalog.model_validate_json(response.raise_for_status().content)
        return catalog

    @contextmanager
    def _attempt(self, call: Call[Any]) -> Iterator[None]:
        try:
            with translated_errors(self._connection):
                yield
        except (ModelChangedError, UnknownModelError, LimitError):
            self._catalog = None
            call.start_again()
            raise

    def _answer(self, call: Call[Answer], response: httpx.Response) -> Answer:
        with expecting_handful(self.url):
            return call.answer(response.content)


class Client(_BaseClient[httpx.Client]):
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
        return self._send(self._predict_call(support, target, labels, model, transductive, on_error))

    def adapt(
        self, support: SupportLike, *, labels: LabelsLike | None = None, model: str | None = None
    ) -> Classifier[Result]:
        """Adapt once, to predict often. The classifier stays with you, and works with any server."""
        data = self._send(self._adapt_call(support, labels, model))
        return Classifier(data, RemoteEngine(self, data, model))

    def embed(self, images: TargetLike, *, model: str | None = None, on_error: OnError = "raise") -> Features:
        """The images' features, as `Model.embed` gives them. A large pile takes several requests."""
        call = self._embed_call(images, model, on_error)
        catalog = self._known_catalog(model) or self._retried(self._fetch_catalog)
        return joined([self._send(part) for part in call.parts(catalog)])

    def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        return self._retried(self._fetch_catalog).models

    def close(self) -> None:
        if http := self._give_up_http():
            http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch_catalog(self) -> Catalog:
        with translated_errors(self._connection):
            return self._keep_catalog(self._http.get("models"))

    def _retried(self, attempt: Callable[[], Answer]) -> Answer:
        return Retrying(**self._retry_policy)(attempt)

    def _send(self, call: Call[Answer]) -> Answer:
        def send_once() -> httpx.Response:
            with self._attempt(call):
                request = call.request(self._http, self._known_catalog(call.model) or self._fetch_catalog())
                return self._http.send(request).raise_for_status()

        with closing(call):
            return self._answer(call, self._retried(send_once))


class AsyncClient(_BaseClient[httpx.AsyncClient]):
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
        call = await asyncio.to_thread(self._predict_call, support, target, labels, model, transductive, on_error)
        return await self._send(call)

    async def adapt(
        self, support: SupportLike, *, labels: LabelsLike | None = None, model: str | None = None
    ) -> Classifier[Awaitable[Result]]:
        """Adapt once, to predict often. The classifier's `predict`, `add` and `remove` are awaited too."""
        data = await self._send(await asyncio.to_thread(self._adapt_call, support, labels, model))
        return await asyncio.to_thread(Classifier, data, RemoteEngine(self, data, model))

    async def embed(self, images: TargetLike, *, model: str | None = None, on_error: OnError = "raise") -> Features:
        """The images' features, as `Model.embed` gives them. A large pile takes several requests."""
        call = await asyncio.to_thread(self._embed_call, images, model, on_error)
        catalog = self._known_catalog(model) or await self._retried(self._fetch_catalog)
        return joined([await self._send(part) for part in call.parts(catalog)])

    async def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        return (await self._retried(self._fetch_catalog)).models

    async def close(self) -> None:
        if http := self._give_up_http():
            await http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _fetch_catalog(self) -> Catalog:
        with translated_errors(self._connection):
            return self._keep_catalog(await self._http.get("models"))

    async def _retried(self, attempt: Callable[[], Awaitable[Answer]]) -> Answer:
        return await AsyncRetrying(**self._retry_policy)(attempt)

    async def _send(self, call: Call[Answer]) -> Answer:
        async def send_once() -> httpx.Response:
            with self._attempt(call):
                catalog = self._known_catalog(call.model) or await self._fetch_catalog()
                request = await asyncio.to_thread(call.request, self._http, catalog)
                return (await self._http.send(request)).raise_for_status()

        async with self._in_flight:
            with closing(call):
                return await asyncio.to_thread(self._answer, call, await self._retried(send_once))
