from uuid import uuid4

import pytest

import handful


@pytest.fixture
def client(server):
    with handful.Client(server.url) as connected:
        yield connected


@pytest.fixture
def name():
    """One that no other test has used."""
    return f"c-{uuid4().hex[:8]}"
