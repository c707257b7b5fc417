"""The middleware in front of the API: it checks the key, opens the request's job and reads its form."""

from contextlib import nullcontext

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handful.core.errors import AccessError
from handful.wire.protocol import REQUEST_ID_HEADER
from handful.wire.published import Reference
from handful_serving import playground
from handful_serving.access.caller import Caller
from handful_serving.access.keyless import keyless_caller
from handful_serving.access.keys import Keyring
from handful_serving.bodies import job_fields, small_fields
from handful_serving.forms import AdaptForm, EmbedForm, Form, PredictForm
from handful_serving.job import open_job
from handful_serving.published.operations import Operation, find_operation
from handful_serving.responses import failure_response, request_id
from handful_serving.settings import ServerSettings
from handful_serving.traffic import Traffic
from handful_serving.uploads import boundary, read_fields

FORMS: dict[str, type[Form]] = {"/adapt_and_predict": PredictForm, "/adapt": AdaptForm, "/embed": EmbedForm}
API_PATHS = (*FORMS, "/models")
HELPER_PATHS = [f"/playground/{name}" for name in playground.HELPERS]


class Gate:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings, self._traffic = app, settings, Traffic(settings)
        self._keys = Keyring(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path, published = scope["path"], find_operation(scope["method"], scope["path"])
        is_job = scope["method"] == "POST" and path in (*FORMS, *HELPER_PATHS)
        if not (published or is_job or path in ("/models", "/metrics")):
            return await self._app(scope, receive, send)
        request, has_begun = Request(scope, receive), False

        async def reply(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                self._begin_reply(request, message)
            await send(message)

        try:
            request.state.caller = self._caller(request)
            if published:
                await self._as_operation(request, reply, *published)
            else:
                await (self._as_job(request, reply) if is_job else self._app(scope, receive, reply))
        except Exception as error:
            response = failure_response(error)
            if not has_begun:  # Otherwise the connection closes on a reply that is shorter than it said.
                await response(scope, receive, reply)

    async def _as_job(self, request: Request, send: Send) -> None:
        with open_job(request, self._traffic) as job:
            request.state.job = job
            if form := FORMS.get(request.scope["path"]):
                fields = await read_fields(job.chunks(), boundary(request), job.spool, job.limits)
                request.state.form = form.from_fields(fields)
            await self._app(request.scope, request.receive, send)

    async def _as_operation(self, request: Request, send: Send, operation: Operation, name: str | None) -> None:
        """Nothing is read from a caller who is refused."""
        state = request.state
        state.caller.check(name and Reference.parse(name).name, writes=operation.writes)
        with open_job(request, self._traffic) if operation.is_job else nullcontext() as job:
            state.job, state.operation = job, operation
            state.fields = await (job_fields(request, job, operation.form.BODY_FIELD) if job else small_fields(request))
            state.form = operation.form.from_fields(state.fields)
            await self._app(request.scope, request.receive, send)

    def _begin_reply(self, request: Request, start: Message) -> None:
        if job := getattr(request.state, "job", None):
            job.end_work()
        headers = MutableHeaders(scope=start)
        headers[REQUEST_ID_HEADER] = request_id()
        if start["status"] != 200 and not self._is_worth_draining(request):
            headers["Connection"] = "close"

    def _caller(self, request: Request) -> Caller:
        if not self._keys.is_in_use:
            return keyless_caller(request.headers)
        try:
            return self._keys.caller(request.headers.get("Authorization", ""))
        except AccessError:
            if request.scope["path"] == "/metrics":  # It stays open, but names no classifier or class.
                return Caller(None, classifiers=())
            raise

    def _is_worth_draining(self, request: Request) -> bool:
        """Some callers read no refusal until they have sent everything, but a body of unknown size may never end."""
        length = request.headers.get("Content-Length")
        return length is not None and int(length) <= 2 * self._settings.limits.body_bytes
