"""Joining a Ray cluster, or starting a private one, for the length of a block."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from handful.core.errors import ServerError

LOCAL = "local"
# Only tasks and records pass through the store, never images. This is about the least that Ray takes.
OBJECT_STORE_BYTES = 100 << 20
CONNECT_SECONDS = 10
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
PRIVATE: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
PRIVATE_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def ray_session(address: str, cores: int) -> Iterator[None]:
    """A program that is already connected keeps its cluster."""
    if ray.is_initialized():
        yield
        return
    try:
        if address == LOCAL:
            _start_here(cores)
        else:
            _join(address)
        yield
    finally:
        ray.shutdown()


def _join(address: str) -> None:
    try:
        if (url := urlsplit(address if "://" in address else f"//{address}")).port:
            # Ray would keep trying a wrong address for many minutes.
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        ray.init(address, **QUIET)
    except Exception as error:  # Ray raises many built-in classes, the plain one among them.
        raise ServerError(
            f"cannot join a Ray cluster at {address} ({_reason(error)}): give HOST:PORT, auto or local"
        ) from error


def _start_here(cores: int) -> None:
    """The cluster listens on loopback alone, and calls nobody.

    Ray has no switch for its API server, which asks the clouds' metadata services where it runs even with the dashboard
    and usage reports off. And it reads the variable that keeps it on loopback only when it is imported. If Ray renames
    either of the two names below, this fails before anything starts.
    """
    earlier = {name: os.environ[name] for name in PRIVATE_ENVIRONMENT if name in os.environ}
    os.environ.update(PRIVATE_ENVIRONMENT)  # `patch.dict` would empty it for a moment, under Ray's threads.
    try:
        with (
            patch("ray._private.node.Node.start_api_server", lambda node, **_: setattr(node, "_webui_url", None)),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            ray.init(LOCAL, num_cpus=cores, object_store_memory=OBJECT_STORE_BYTES, **PRIVATE, **QUIET)
    except Exception as error:
        raise ServerError(f"cannot start a Ray cluster here: {_reason(error)}") from error
    finally:
        for name in PRIVATE_ENVIRONMENT:
            del os.environ[name]
        os.environ.update(earlier)


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
