from dataclasses import replace

from tests import toy
from tests.sdk.client.tools import assert_same

TARGETS = toy.targets()[0]
OTHERS = toy.support(("yellow", "purple"))
KEYS = {name: f"{name}-0123456789abcdef" for name in ("main", "camera", "ours", "theirs")}
KEYS_FILE = f"""
camera = {{ key = "{KEYS["camera"]}", access = "read" }}
ours = {{ key = "{KEYS["ours"]}", access = "write", classifiers = ["c-*"] }}
theirs = {{ key = "{KEYS["theirs"]}", access = "write", classifiers = ["their-*", "c"] }}
"""


def assert_as_local(remote, local):
    assert_same(replace(remote, classifier=None, classifier_version=None), local)


def bearer(key):
    return {"Authorization": f"Bearer {KEYS[key]}"} if key else {}
