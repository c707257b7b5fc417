from uuid import uuid4

import pytest

import handful
from tests import toy
from tests.live_server import live_server
from tests.programs import s3_server
from tests.serving.published.tools import KEYS, KEYS_FILE


@pytest.fixture
def client(server):
    with handful.Client(server.url) as connected:
        yield connected


@pytest.fixture
def name():
    """One that no other test has used."""
    return f"c-{uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(scope="session")
def replica(tmp_path_factory, server):
    """It shares the store of `server`. It has keys, small limits, a newer default model and no model `other`."""
    folder = tmp_path_factory.mktemp("replica")
    (folder / "keys.toml").write_text(KEYS_FILE)
    toy.write_bundle(folder / "models/default", size=32, most_examples=30)
    variables = {"STORE": server.folder / "store", "MODELS": folder / "models", "KEYS": folder / "keys.toml"}
    variables |= {"API_KEY": KEYS["main"], "CLASSIFIER_MEMORY_MIB": 1, "MAX_CLASSIFIER_MIB": 1, "MAX_VERSIONS": 20}
    with live_server(folder, **{f"HANDFUL_{name}": value for name, value in variables.items()}) as running:
        yield running


@pytest.fixture
def far(replica):
    with handful.Client(replica.url, KEYS["main"], retries=0) as connected:
        yield connected
