"""Serving the page, on loopback only."""

import os
import secrets
import socket

import uvicorn

from handful.core.errors import ServerError
from handful.project import Project
from handful_serving.labelling.app import make_app

HOST = "127.0.0.1"
SECONDS_TO_FINISH = 3


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise ServerError(
            f"port {port} cannot be used: {reason}. Choose another with --port, or leave it out"
        ) from error


class PageServer(uvicorn.Server):
    """`run([listener])` serves until Ctrl-C. A browser that comes before that waits at the socket."""

    def __init__(self, project: Project, listener: socket.socket) -> None:
        token = secrets.token_urlsafe(24)
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        super().__init__(
            uvicorn.Config(
                make_app(project, token),
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_level="error",
                timeout_graceful_shutdown=SECONDS_TO_FINISH,
            )
        )
