"""`Client` and `AsyncClient`. They differ only in how they wait."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

import httpx
from tenacity import AsyncRetrying, Retrying

from handful.classifier import Classifier
from handful.client.call import Call
from handful.client.failures import expecting_handful, retry_policy, translated_errors
from handful.client.images import Shrinker
from handful.errors import AccessError, LimitError, ServerError, UnknownModelError
from handful.inputs import SupportLike, TargetLike, read_support, read_targets
from handful.predictions import OnError, check_on_error
from handful.protocol import Catalog, ModelChangedError, ServedModel
from handful.result import Result
from handful.settings import Settings

DEFAULT_URL = "http://127.0.0.1:3000"
# A minute past the server's default deadline, so that its own answer arrives first.
DEFAULT_TIMEOUT_SECONDS = 16 * 60
CONNECT_SECONDS = 10
# The server drops an idle connection after five seconds.
IDLE_SECONDS = 4
MOST_IN_FLIGHT = 32


Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _BaseClient(Generic[Http]):
    _http_class: type[Http]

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
        self._settings = Settings.from_environment()
        self._shrinker = Shrinker(self._settings)
        self._retry_policy = retry_policy(retries)
        self._catalog: Catalog | None = None
        base_url = _parse_url(url)
        self.url = str(base_url.copy_with(userinfo=b""))
        key = (api_key or self._settings.api_key or "").strip()
        if not key.isprintable():
            raise AccessError("the API key holds a line break or another control character: copy it again")
        self._http: Http = self._http_class(
            base_url=base_url,
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)),
            limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS),
            mounts={"all://127.0.0.1": None, "all://localhost": None},  # A proxy's loopback is not ours.
        )

    def __repr__(self) -> str:
        return f"<handful.{type(self).__name__} of {self.url}>"

    def _adapt_call(self, support: SupportLike, model: str | None) -> Call:
        return Call(read_support(support, self._settings), [], model, {}, self._shrinker, self._settings)

    def _predict_call(
        self, support: SupportLike, target: TargetLike, model: str | None, transductive: bool, on_error: OnError
    ) -> Call:
        check_on_error(on_error)
        examples, targets = read_support(support, self._settings), read_targets(target, self._settings)
        options = {"transductive": bool(transductive), "on_error": on_error}
        return Call(examples, targets, model, options, self._shrinker, self._settings)

    def _known_catalog(self, call: Call) -> Catalog | None:
        """The last one, unless it predates the loading of the call's model."""
        catalog = self._catalog
        served = catalog and catalog.find(call.model)
        return catalog if served and served.device else None

    def _keep_catalog(self, response: httpx.Response) -> Catalog:
        with expecting_handful(self.url):
            self._catalog = catalog = Catalog.model_validate_json(response.raise_for_status().content)
        return catalog

    def _exchange(self) -> AbstractContextManager[None]:
        if self._http.is_closed:
            raise ServerError("this client is closed: pass its classifiers as the support of a new client's calls")
        return translated_errors(self.url)

    @contextmanager
    def _attempt(self, call: Call) -> Iterator[None]:
        try:
            with self._exchange():
                yield
        except (ModelChangedError, UnknownModelError, LimitError):
            self._catalog = None
            call.start_again()
            raise

    def _result(self, call: Call, response: httpx.Response) -> Result:
        with expecting_handful(self.url):
            return call.result(response.json())

    def _classifier(self, call: Call, response: httpx.Response, adapt_and_predict: Any) -> Classifier[Any]:
        with expecting_handful(self.url):
            data = call.classifier_file(response.content)
        return Classifier(data, _Remote(self, data, call.model))


class Client(_BaseClient[httpx.Client]):
    """A handful server, with the calls of a local model. Threads may share it."""

    _http_class = httpx.Client

    def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        model: str | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the targets as `Model.adapt_and_predict` does, with the server's default model or the one named."""
        call = self._predict_call(support, target, model, transductive, on_error)
        return self._result(call, self._send(call))

    def adapt(self, support: SupportLike, *, model: str | None = None) -> Classifier[Result]:
        """Adapt once, to predict often. The classifier stays with you: the server keeps nothing."""
        call = self._adapt_call(support, model)
        return self._classifier(call, self._send(call), self.adapt_and_predict)

    def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        return Retrying(**self._retry_policy)(self._fetch_catalog).models

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch_catalog(self) -> Catalog:
        with self._exchange():
            return self._keep_catalog(self._http.get("models"))

    def _send(self, call: Call) -> httpx.Response:
        def send_once() -> httpx.Response:
            with self._attempt(call):
                body = call.body(self._known_catalog(call) or self._fetch_catalog())
                return self._http.post(call.route, content=body.chunks(), headers=body.headers).raise_for_status()

        with closing(call):
            return Retrying(**self._retry_policy)(send_once)


class AsyncClient(_BaseClient[httpx.AsyncClient]):
    """`Client` for asyncio. Files are read and images shrunk in threads, off the event loop."""

    _http_class = httpx.AsyncClient

    @cached_property
    def _in_flight(self) -> asyncio.Semaphore:
        """Gathering a thousand calls should overflow neither the server's queue nor this process's memory."""
        return asyncio.Semaphore(MOST_IN_FLIGHT)

    async def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        model: str | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the targets as `Model.adapt_and_predict` does, with the server's default model or the one named."""
        call = await asyncio.to_thread(self._predict_call, support, target, model, transductive, on_error)
        return await asyncio.to_thread(self._result, call, await self._send(call))

    async def adapt(self, support: SupportLike, *, model: str | None = None) -> Classifier[Awaitable[Result]]:
        """Adapt once, to predict often. The classifier's `predict` is awaited too."""
        call = await asyncio.to_thread(self._adapt_call, support, model)
        return await asyncio.to_thread(self._classifier, call, await self._send(call), self.adapt_and_predict)

    async def models(self) -> list[ServedModel]:
        """The server's models, its default first."""
        catalog: Catalog = await AsyncRetrying(**self._retry_policy)(self._fetch_catalog)
        return catalog.models

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _fetch_catalog(self) -> Catalog:
        with self._exchange():
            return self._keep_catalog(await self._http.get("models"))

    async def _send(self, call: Call) -> httpx.Response:
        async def send_once() -> httpx.Response:
            with self._attempt(call):
                body = await asyncio.to_thread(call.body, self._known_catalog(call) or await self._fetch_catalog())
                response = await self._http.post(call.route, content=body.async_chunks(), headers=body.headers)
                return response.raise_for_status()

        async with self._in_flight:
            with closing(call):
                return await AsyncRetrying(**self._retry_policy)(send_once)


def _parse_url(url: str) -> httpx.URL:
    text = str(url).strip()
    try:
        parsed = httpx.URL(text if "://" in text else f"http://{text}")
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    except httpx.InvalidURL:
        pass
    raise ServerError(f"{url!r} is not a server's address: write it like {DEFAULT_URL}")


class _Remote:
    def __init__(self, client: Any, data: bytes, model: str | None) -> None:
        self.settings = client._settings
        self.predict = partial(client.adapt_and_predict, read_support(data, self.settings), model=model)
        self.adapt = partial(client.adapt, model=model)

    def export_onnx(self, path: Any) -> None:
        raise ServerError("export needs a local model: handful.load().adapt(classifier).export_onnx(path)")
