"""Joining a Ray cluster, or starting a private one, for the length of a block."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ray

from handful.core.errors import ServerError

LOCAL = "local"
# Only tasks and records pass through the store, never images. This is about the least that Ray takes.
OBJECT_STORE_BYTES = 100 << 20
CONNECT_SECONDS = 10
PRIVATE_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def ray_session(address: str, cores: int) -> Iterator[None]:
    """A program that is already connected keeps its cluster."""
    if ray.is_initialized():
        yield
        return
    try:
        _connect(address, cores)
        yield
    finally:
        ray.shutdown()


def _connect(address: str, cores: int) -> None:
    try:
        if address == LOCAL:
            _start_here(cores)
        else:
            _join(address)
    except Exception as error:  # Ray raises many built-in classes, the plain one among them.
        reason = str(error).strip().partition("\n")[0]
        if address == LOCAL:
            raise ServerError(f"cannot start a Ray cluster here: {reason}") from error
        raise ServerError(
            f"cannot join a Ray cluster at {address} ({reason}): give HOST:PORT, auto or local"
        ) from error


def _join(address: str) -> None:
    if (url := urlsplit(address if "://" in address else f"//{address}")).port:
        # Ray would keep trying a wrong address for many minutes.
        socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)


def _start_here(cores: int) -> None:
    with _kept_private():
        ray.init(
            LOCAL,
            num_cpus=cores,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
        )


@contextmanager
def _kept_private() -> Iterator[None]:
    """A cluster that starts in this block listens on loopback alone, and calls nobody.

    Ray has no switch for its API server, which asks the clouds' metadata services where it runs even with the dashboard
    and usage reports off. And it reads the variable that keeps it on loopback only when it is imported. If Ray renames
    either of the two names below, this fails before anything starts.
    """
    from ray._private import node, ray_constants

    with ExitStack() as undo:
        for owner, name, value in [
            (node.Node, "start_api_server", lambda self, **_: setattr(self, "_webui_url", None)),
            (ray_constants, "ENABLE_RAY_CLUSTER", False),
        ]:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for name, text in PRIVATE_ENVIRONMENT.items():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            undo.callback(os.environ.pop, name)
            os.environ[name] = text
        yield
