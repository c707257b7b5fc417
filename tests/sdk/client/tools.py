import numpy as np
import pytest

import handful
from handful.wire.protocol import to_reply


def assert_same(remote, local):
    assert to_reply(remote) == to_reply(local)
    assert (remote.classes, remote.labels_before_critic) == (local.classes, local.labels_before_critic)
    assert remote.nearest == local.nearest
    np.testing.assert_array_equal(remote.probabilities, local.probabilities)
    np.testing.assert_array_equal(remote.unknown, local.unknown)


def error_of(call, *arguments, **options):
    with pytest.raises(handful.HandfulError) as raised:
        call(*arguments, **options)
    return raised.type, str(raised.value)


def sent(client):
    """The requests that the client makes from now on."""
    requests = []
    client._http.event_hooks["request"].append(requests.append)
    return requests
