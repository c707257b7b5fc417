"""Who may use the page: whoever has its URL, from this computer, and no other site in their browser."""

import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handful.core.errors import AccessError
from handful.wire.protocol import to_error

# Any port, since an SSH tunnel may have another. Any other name may be a site that has pointed itself at this computer.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
PRIVATE = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """The token is the first part of every path. A cookie would also go to every other port of this computer."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(PRIVATE)
            await send(message)

        if scope["type"] == "http":
            await (self._refusal(scope) or self._app)(scope, receive, send_privately)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, token = headers.get("Host", ""), scope["path"].removeprefix("/").partition("/")[0]
        if not LOOPBACK_HOST.fullmatch(host) or headers.get("Origin", f"http://{host}") != f"http://{host}":
            reason = "this page answers only itself, at 127.0.0.1 or localhost"
        elif not hmac.compare_digest(token.encode(errors="replace"), self._token):
            reason = "this address is incomplete or from an earlier run: open the one that `handful label` printed"
        else:
            return None
        if "text/html" in headers.get("Accept", ""):
            return PlainTextResponse(f"handful: {reason}", 403)
        return JSONResponse(to_error(AccessError(reason)), 403)
