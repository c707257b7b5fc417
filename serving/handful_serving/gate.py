"""The middleware in front of the API: it checks the key, opens the request's job and reads its form."""

import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handful.core.errors import AccessError
from handful.wire.protocol import REQUEST_ID_HEADER
from handful_serving import playground
from handful_serving.forms import AdaptForm, EmbedForm, Form, PredictForm
from handful_serving.job import open_job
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path")
        is_job = scope.get("method") == "POST" and path in (*FORMS, *HELPER_PATHS)
        if scope["type"] != "http" or not (is_job or path == "/models"):
            return await self._app(scope, receive, send)
        request, has_begun = Request(scope, receive), False

        async def reply(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                self._begin_reply(request, message)
            await send(message)

        try:
            self._check_key(request)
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

    def _begin_reply(self, request: Request, start: Message) -> None:
        if job := getattr(request.state, "job", None):
            job.end_work()
        headers = MutableHeaders(scope=start)
        headers[REQUEST_ID_HEADER] = request_id()
        if start["status"] != 200 and not self._is_worth_draining(request):
            headers["Connection"] = "close"

    def _check_key(self, request: Request) -> None:
        key = (self._settings.api_key or "").strip()
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if key and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), key.encode())):
            raise AccessError(
                f"the API key is {'wrong' if given else 'missing'}: set HANDFUL_API_KEY to the server's,"
                " or send the header 'Authorization: Bearer KEY'"
            )

    def _is_worth_draining(self, request: Request) -> bool:
        """Some callers read no refusal until they have sent everything, but a body of unknown size may never end."""
        length = request.headers.get("Content-Length")
        return length is not None and int(length) <= 2 * self._settings.limits.body_bytes
