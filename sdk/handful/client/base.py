"""Each of the clients' calls, written once as a coroutine. A subclass says how to wait."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, closing, nullcontext
from functools import cache, partial
from typing import Any, Generic, TypeVar

import httpx

from handful.classifier import Classifier
from handful.client.connection import DEFAULT_URL, Connection, parse_url
from handful.client.failures import expecting_handful, retrying, translated_errors
from handful.client.form import Form
from handful.client.images import Shrinker
from handful.client.packer import PART_HEADER_BYTES, Call, Packer
from handful.client.remote_classifier import RemoteEngine
from handful.client.replies import read_classifier_file, read_features, read_result
from handful.core.errors import LimitError, ServerError, UnknownModelError
from handful.core.settings import Settings
from handful.core.threads import Outcome
from handful.core.wording import counted, some
from handful.features.mapped import RowSpool
from handful.features.value import Features
from handful.inputs import LabelsLike, SupportLike, TargetLike, read_support, read_targets
from handful.predictions import OnError, check_on_error
from handful.render.advice import warn_of_weak_words
from handful.result import Result
from handful.wire.protocol import Catalog, ModelChangedError
from handful.wire.published import Reference

logger = logging.getLogger(__name__)

# A minute past the server's default deadline, so that its own answer arrives first.
DEFAULT_TIMEOUT_SECONDS = 16 * 60
# Far inside the server's deadline, and little is lost when a request has to be sent again.
IMAGES_A_REQUEST = 256
MODELS_REMEMBERED = 4096

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class BaseClient(ABC, Generic[Http]):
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
        self._retries = retries
        self._catalog: Catalog | None = None
        self._published_models: dict[Reference, Catalog] = {}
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

    @property
    def _in_flight(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    @abstractmethod
    async def _blocking(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome: ...

    @abstractmethod
    async def _send(self, request: httpx.Request) -> httpx.Response: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    async def _predict(
        self,
        support: SupportLike,
        target: TargetLike,
        labels: LabelsLike | None,
        model: str | None,
        transductive: bool,
        on_error: OnError,
    ) -> Result:
        examples = await self._blocking(read_support, support, self.settings, labels)
        targets = await self._blocking(read_targets, target, self.settings, on_error)
        check_on_error(on_error)
        options = {"transductive": bool(transductive), "on_error": on_error}
        result = await self._post(Call("adapt_and_predict", model, options, examples, targets), read_result)
        warn_of_weak_words(result, examples.classes_without_images)
        return result

    async def _adapt(
        self, support: SupportLike, labels: LabelsLike | None, pile: TargetLike | None, model: str | None
    ) -> Classifier[Any]:
        examples = await self._blocking(read_support, support, self.settings, labels, pile)
        data = await self._post(Call("adapt", model, {}, examples), read_classifier_file)
        return await self._blocking(Classifier, data, RemoteEngine(self, data, model))

    async def _embed(self, images: TargetLike, model: str | None, on_error: OnError) -> Features:
        check_on_error(on_error)
        sources = await self._blocking(read_targets, images, self.settings, on_error)
        catalog = await self._retried(partial(self._catalog_for, model))
        served, limits = catalog.served(model), catalog.limits
        room = limits.body_bytes // (3 * served.preprocessing.size**2 + 2 * PART_HEADER_BYTES)
        step = max(1, min(IMAGES_A_REQUEST, served.embed_images or limits.images, room))
        read = partial(read_features, cache(RowSpool))  # The requests share a spool, and so one budget of memory.
        parts = [
            await self._post(Call("embed", model, {"on_error": on_error}, None, sources[start : start + step]), read)
            for start in range(0, len(sources), step)
        ]
        features = Features.join(parts)  # This refuses them if the server changed its embedder on the way.
        if errors := features.errors:
            logger.warning("left out %s: %s", counted(len(errors), "image"), some(errors.values(), most=3))
        return features

    async def _post(self, call: Call, read: Callable[[Packer, bytes], Outcome]) -> Outcome:
        """The form is built once however often it is sent, unless the server's model changes."""
        packed: tuple[Packer, httpx.Request] | None = None
        spare_images, forms = True, ExitStack()

        def pack(form: Form, catalog: Catalog) -> tuple[Packer, httpx.Request]:
            packer = Packer(call, form, catalog, self._shrinker, spare_images)
            return packer, form.request(self._http, call.method, call.route, call.headers)

        async def attempt() -> tuple[Packer, bytes]:
            nonlocal packed, spare_images
            try:
                if packed is None:
                    catalog = await (
                        self._model_of(call.published) if call.published else self._catalog_for(call.model)
                    )
                    packed = await self._blocking(pack, forms.enter_context(closing(Form())), catalog)
                return packed[0], await self._reply_to(packed[1])
            except (ModelChangedError, UnknownModelError, LimitError):
                self._catalog = packed = None
                self._published_models.clear()
                spare_images = False  # Images suit whichever replica answers next, and features may not.
                forms.close()
                raise

        async with self._in_flight:
            with forms:
                packer, reply = await self._retried(attempt)
            with expecting_handful(self.url):
                return await self._blocking(read, packer, reply)

    async def _catalog_for(self, model: str | None) -> Catalog:
        """The last one, unless it predates the loading of that model."""
        if (catalog := self._catalog) and (served := catalog.find(model)) and served.device:
            return catalog
        return await self._fetch_catalog()

    async def _model_of(self, published: Reference) -> Catalog:
        """A catalog of that one model."""
        if (catalog := self._published_models.get(published)) is None:
            reply = await self._reply_to(self._http.build_request("GET", f"classifiers/{published}/model"))
            with expecting_handful(self.url):
                catalog = Catalog.model_validate_json(reply)
            if len(self._published_models) >= MODELS_REMEMBERED:
                self._published_models.clear()
            self._published_models[published] = catalog
        return catalog

    async def _fetch_catalog(self) -> Catalog:
        reply = await self._reply_to(self._http.build_request("GET", "models"))
        with expecting_handful(self.url):
            self._catalog = catalog = Catalog.model_validate_json(reply)
        return catalog

    async def _reply_to(self, request: httpx.Request) -> bytes:
        with translated_errors(self._connection):
            return (await self._send(request)).raise_for_status().content

    async def _retried(self, attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
        return await retrying(self._retries, self._sleep)(attempt)
