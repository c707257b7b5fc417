import sys

import httpx
import psutil
import pytest

from tests.live_server import ROOT, LiveServer, live_server

KEY = "open sésame"


@pytest.fixture(scope="session")
def server(tmp_path_factory, toy_models):
    """A bare `bentoml serve` in the repository's root, with the default limits and at most 2 GB of memory."""
    with live_server(tmp_path_factory.mktemp("server"), arguments=(), cwd=ROOT, HANDFUL_MODELS=toy_models) as running:
        if sys.platform == "linux":
            running.workers[0].rlimit(psutil.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
        yield running


@pytest.fixture(scope="session")
def http(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


@pytest.fixture(scope="session")
def slow_server(tmp_path_factory, toy_models):
    """Makes servers of `slow_service`, not yet started, whose `folder` holds the controls."""
    made = []

    def make(**variables):
        folder = tmp_path_factory.mktemp("slow")
        variables |= {"HANDFUL_MODELS": toy_models, "CONTROLS": folder}
        made.append(LiveServer(folder, arguments=["tests.serving.slow_service:Handful"], cwd=ROOT, **variables))
        return made[-1]

    yield make
    for each in made:
        each.kill()


@pytest.fixture(scope="session")
def strict_server(slow_server):
    """It wants `key`, and has small limits."""
    limits = {"MAX_IMAGES": 2000, "MAX_BODY_MIB": 12, "MAX_QUEUE": 4, "MAX_CLASSES": 4, "THREADS": 2}
    limits |= {"MAX_UPLOADS": 8, "MAX_UPLOADS_MIB": 16, "MAX_REPLY_MIB": 2}
    strict = slow_server(HANDFUL_API_KEY=f"{KEY}\n", **{f"HANDFUL_{name}": value for name, value in limits.items()})
    strict.key = KEY
    strict.start()
    return strict


@pytest.fixture
def strict_http(strict_server):
    headers = {"Authorization": f"Bearer {KEY}".encode()}
    with httpx.Client(base_url=strict_server.url, headers=headers, timeout=60) as client:
        yield client
