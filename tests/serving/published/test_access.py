"""Who may do what: named keys, and a server without any."""

from types import SimpleNamespace

import httpx
import psutil
import pytest
from starlette.datastructures import Headers

import handful
from handful_serving.access import keyless
from handful_serving.access.keys import Keyring
from handful_serving.openapi import document
from handful_serving.settings import ServerSettings
from tests import toy
from tests.serving.forms import fault, file, support_parts
from tests.serving.published.tools import KEYS, KEYS_FILE, TARGETS, bearer

ROUTES = [f"{method.upper()} {path}" for path, each in document()["paths"].items() for method in each]
OPEN = {"GET /livez", "GET /readyz", "GET /metrics"}
FOR_ANY_KEY = {"POST /adapt_and_predict", "POST /adapt", "POST /embed", "GET /models", "GET /classifiers"}
FOR_READERS = {"POST /classifiers/{name}/predict", "GET /classifiers/{name}", "GET /classifiers/{name}/model"}
"""Any route that is not listed here, a new one too, has to take a key that may write."""


def secret_support():
    """It has a doubtful example, so that every field that can name one does."""
    images = toy.support(shots=4)
    images["blue"].append(toy.png("red", 50))
    pairs = [(label, image) for label, each in images.items() for image in each]
    return [
        part
        for number, (label, image) in enumerate(pairs)
        for part in (file("support", f"secret-{number}.png", image), ("labels", (None, label)))
    ]


def ask(server, route, name, headers):
    method, path = route.split()
    parts = [file("target", "a.png", TARGETS[0])] if path.endswith("/predict") else None
    return httpx.request(method, server.url + path.format(name=name), headers=headers, files=parts, timeout=60)


@pytest.mark.parametrize("key", [None, "camera", "theirs", "ours", "main"])
def test_each_route_of_the_openapi_document_refuses_whom_it_should(replica, http, name, key):
    http.put(f"/classifiers/{name}", files=secret_support()).raise_for_status()
    allowed = {None: OPEN, "theirs": OPEN | FOR_ANY_KEY, "camera": OPEN | FOR_ANY_KEY | FOR_READERS}.get(key, ROUTES)
    for route in sorted(ROUTES, key=lambda route: route.startswith("DELETE")):
        reply = ask(replica, route, name, bearer(key))
        if route in allowed:
            assert reply.status_code in (200, 400), route
        else:
            assert fault(reply)[:2] == ((403, "forbidden") if key else (401, "unauthorized")), route
            assert ask(replica, route, "c-absent", bearer(key)).status_code == reply.status_code
        assert key in ("ours", "main") or b"secret" not in reply.content, route
        assert key != "theirs" or name not in reply.text or reply.status_code == 403, route
    assert http.get(f"/classifiers/{name}").status_code == (404 if key in ("ours", "main") else 200)
    assert not any(each in replica.log for each in KEYS.values())


def test_only_a_key_that_may_write_sees_names(replica, name):
    httpx.put(f"{replica.url}/classifiers/{name}", files=secret_support(), headers=bearer("ours"), timeout=60)
    with handful.Client(replica.url, KEYS["ours"]) as owner, handful.Client(replica.url, KEYS["camera"]) as camera:
        full, bare = (each.classifier(name).predict(TARGETS) for each in (owner, camera))
        assert [each.versions(name)[0].published_by for each in (owner, camera)] == ["ours", None]
        with pytest.raises(handful.AccessError, match="'camera' may only read"):
            camera.publish(name, toy.support())
    assert (full.doubtful_support, all(full.nearest)) == (["secret-4.png"], True)
    assert (bare.doubtful_support, any(bare.nearest), bare.labels) == ([], False, full.labels)
    for key, is_shown in {None: False, "theirs": False, "camera": True}.items():
        assert (name in ask(replica, "GET /metrics", "", bearer(key)).text) == is_shown


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "example.org:3000"},
        {"Host": "example.org:3000", "Origin": "http://example.org:3000"},
        {"Host": "127.0.0.1.example.org"},
        {"X-Forwarded-For": "192.0.2.1, 127.0.0.1"},
        {"X-Real-IP": "192.0.2.1"},
        {"Forwarded": 'for="[2001:db8::1]:80";proto=http'},
    ],
    ids=str,
)
def test_without_keys_another_site_or_computer_may_only_predict(server, http, name, headers):
    http.put(f"/classifiers/{name}", files=secret_support()).raise_for_status()
    for route in [route for route in ROUTES if "{name}" in route]:
        method, path = route.split()
        parts = [file("target", "a.png", TARGETS[0])] if route in FOR_READERS and method == "POST" else None
        reply = http.request(method, path.format(name=name), headers=headers, files=parts)
        assert (reply.status_code, "secret" in reply.text) == (200 if route in FOR_READERS else 403, False), route


def test_without_keys_its_own_page_and_a_proxy_for_this_computer_may_write(server, http, name):
    for headers in (
        {"Origin": server.url, "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost:8", "Origin": "http://localhost:8"},
        {"Host": "[::1]:8", "X-Forwarded-For": "::1, 127.0.0.1"},
    ):
        assert http.put(f"/classifiers/{name}", files=support_parts(), headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("hosts", "may_write"),
    [(["127.0.0.1"], True), (["::1"], True), (["0.0.0.0"], False), (["::"], False), (["10.0.0.5"], False), ([], False)],
)
def test_a_server_that_others_can_reach_takes_no_write_without_a_key(monkeypatch, hosts, may_write):
    sockets = [SimpleNamespace(laddr=(host, 3000), status=psutil.CONN_LISTEN) for host in hosts]
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *_: sockets)
    monkeypatch.setattr(keyless, "listens_on_loopback_alone", keyless.listens_on_loopback_alone.__wrapped__)
    assert keyless.keyless_caller(Headers({"Host": "127.0.0.1:3000"})).may_write == may_write


def test_keys_change_without_a_restart_and_a_broken_file_lets_nobody_new_in(tmp_path, monkeypatch):
    monkeypatch.setattr("handful_serving.access.keys.REREAD_SECONDS", 0)
    (path := tmp_path / "keys.toml").write_text(KEYS_FILE)
    keys, camera = Keyring(ServerSettings(keys=path)), bearer("camera")["Authorization"]
    path.write_text("[half")
    assert keys.caller(camera).name == "camera"
    path.write_text("")
    for header in (camera, "Bearer ", ""):
        with pytest.raises(handful.AccessError):
            keys.caller(header)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "must name a file"),
        ('a = { key = "hush", access = "read" }', "a.key: string should have at least 16"),
        ('a = { key = "hush-0123456789ab" }', "a.access: field required"),
        ('a = { key = "hush-0123456789ab", access = "read", classifier = ["x"] }', "a.classifier: extra"),
        ('a = { key = "hush-0123456789ab", access = "read", classifiers = "x" }', "a.classifiers"),
        ('a = { key = "hush-main-01234567", access = "read" }', "same key as HANDFUL_API_KEY"),
        ("a = hush", "not a TOML file"),
    ],
)
def test_a_fault_in_the_keys_is_named_and_shows_no_key(tmp_path, content, words):
    if content:
        (tmp_path / "keys.toml").write_text(content)
    with pytest.raises(handful.SettingsError, match=words) as raised:
        Keyring(ServerSettings(keys=tmp_path / "keys.toml", api_key="hush-main-01234567"))
    assert "hush" not in str(raised.value)
