"""The client behind a proxy that misbehaves as scripted, and otherwise passes requests to a real server."""

import asyncio
import os
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

import handful
from handful.client.connection import parse_url, proxy_for
from handful.wire.protocol import ERROR_CLASSES, from_error, to_error
from tests import toy
from tests.live_server import free_port

HANG_UP, SILENCE = "hang up", "silence"


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.forward(b"")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts += 1
        match self.server.script.pop(0) if self.server.script else None:
            case None:
                self.forward(body)
            case (status, headers):
                self.answer(status, headers, b"<html>a proxy's page</html>")
            case step if step == SILENCE:
                self.rfile.read(1)

    def forward(self, body):
        path = httpx.URL(self.path).path.removeprefix("/prefix")
        reply = self.server.upstream.request(self.command, path, content=body, headers=dict(self.headers))
        self.answer(reply.status_code, {}, reply.content)

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, httpx.Client(base_url=server.url) as proxy.upstream:
        proxy.url, proxy.script, proxy.posts = f"127.0.0.1:{proxy.server_port}/prefix", [], 0
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    seconds = []
    # Replacing time.sleep itself would also record the pauses of threads that other tests left running.
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=seconds.append))
    return seconds


def label_red(url, **options):
    with handful.Client(url, **options) as client:
        return client.adapt_and_predict(toy.support(), toy.png("red", 9)).labels


def test_it_backs_off_for_at_least_as_long_as_it_is_asked(proxy, pauses):
    proxy.script = [(503, {"Retry-After": "2"}), (429, {"Retry-After": "2"}), (502, {"Retry-After": "soon"}), HANG_UP]
    assert label_red(proxy.url) == ["red"]
    for pause, least in zip(pauses, [2, 4, 0.2, 0.4], strict=True):
        assert least <= pause <= 1.5 * least


def test_it_gives_up_after_its_retries(proxy, pauses):
    proxy.script = [(503, {})] * 5
    with pytest.raises(handful.BusyError, match="503"):
        label_red(proxy.url, retries=2)
    assert proxy.posts == 3


def test_the_async_client_retries_too(proxy):
    async def call():
        async with handful.AsyncClient(proxy.url) as client:
            return await client.adapt_and_predict(toy.support(), toy.png("red", 9))

    proxy.script = [(503, {}), HANG_UP]
    assert asyncio.run(call()).labels == ["red"]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (200, handful.ServerError),
        (301, handful.ServerError),
        (403, handful.AccessError),
        (404, handful.ServerError),
        (413, handful.LimitError),
        (500, handful.ServerError),
        (504, handful.DeadlineError),
    ],
)
def test_other_answers_are_errors_at_once(proxy, status, kind):
    proxy.script = [(status, {})]
    with pytest.raises(handful.HandfulError, match=proxy.url) as raised:
        label_red(proxy.url)
    assert (raised.type, proxy.posts) == (kind, 1)


def test_a_timeout_is_not_retried(proxy):
    proxy.script = [SILENCE]
    with pytest.raises(handful.ServerError, match="did not answer in time"):
        label_red(proxy.url, timeout=1)
    assert proxy.posts <= 1


def test_a_server_that_is_down_is_named_without_its_password(pauses):
    port = free_port()
    with pytest.raises(handful.ServerError, match=f"cannot reach a server at http://127.0.0.1:{port} .*bentoml serve"):
        label_red(f"http://me:secret@127.0.0.1:{port}")
    assert len(pauses) == 5


@pytest.fixture
def variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.mark.parametrize("value", ["http://127.0.0.1:1", "socks5://127.0.0.1:1", "socks://x", "http://[", "a b:c"])
def test_no_proxy_variable_matters_on_loopback(server, variables, value):
    for name in ("http_proxy", "HTTPS_PROXY", "ALL_PROXY"):
        variables(name, value)
    variables("NO_PROXY", "[::1],fe80::/10,http://")
    assert label_red(server.url, retries=0) == ["red"]
    assert asyncio.run(handful.AsyncClient(server.url).models())


@pytest.mark.parametrize(
    ("host", "exempt", "is_proxied"),
    [
        *((host, "", False) for host in ["127.8.9.10", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]),
        *((host, "", False) for host in ["LOCALHOST.", "a.localhost"]),
        *((host, "", True) for host in ["127.0.0.1.invalid", "localhost.invalid", "192.0.2.1", "[2001:db8::1]"]),
        *(("a.b.invalid", exempt, False) for exempt in ["x, *", ".invalid", "b.invalid:3000", "http://a.b.invalid"]),
        ("[2001:db8::1]", "2001:db8::1", False),
        ("a.b.invalid", "b.invalid:80,c.invalid", True),
    ],
)
def test_which_hosts_go_through_the_proxy(variables, host, exempt, is_proxied):
    variables("all_proxy", "proxy.invalid:8080")
    variables("no_proxy", exempt)
    assert proxy_for(parse_url(f"{host}:3000")) == ("http://proxy.invalid:8080" if is_proxied else None)


def test_a_remote_server_is_reached_through_its_proxy_whatever_the_other_variables_hold(proxy, variables):
    variables("http_proxy", f"127.0.0.1:{proxy.server_port}")
    variables("all_proxy", "socks://x")
    assert label_red("http://handful.invalid") == ["red"]


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks", "ftp"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(variables, scheme):
    address = f"127.0.0.1:{free_port()}"
    variables("all_proxy", f"{scheme}://me:secret@{address}")
    client = handful.Client("http://handful.invalid", retries=0)
    with pytest.raises(handful.ServerError, match=f"through the proxy {address}.*NO_PROXY") as raised:
        client.models()
    assert "secret" not in "".join(traceback.format_exception(raised.value))


def test_a_classifier_that_outlives_its_client_says_what_to_do(server):
    with handful.Client(server.url) as client:
        classifier = client.adapt(toy.support())
    with pytest.raises(handful.ServerError, match="closed"):
        classifier.predict(toy.png("red", 9))


@pytest.mark.parametrize("url", ["", "ftp://host", "http://", "http://host:port", "http://host:99999"])
def test_a_bad_address(url):
    with pytest.raises(handful.ServerError, match="is not a server's address"):
        handful.Client(url)


def test_a_key_that_no_header_can_carry_is_not_echoed():
    with pytest.raises(handful.AccessError) as raised:
        handful.Client(api_key="two\nlines")
    assert "two" not in str(raised.value)


@pytest.mark.parametrize("kind", [getattr(handful, name) for name in handful.__all__ if name.endswith("Error")])
def test_every_error_survives_the_wire(kind):
    error = from_error(to_error(kind("why"), request_id="abc123"))
    assert (type(error), str(error)) == (kind, "why")
    assert "abc123" in error.__notes__[0]


def test_a_code_from_a_later_release_is_a_server_error():
    assert "new" not in ERROR_CLASSES
    assert type(from_error({"error": {"code": "new", "message": "why"}})) is handful.ServerError
