"""Where a client's requests go: the address, the key, and the proxy if there is one."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from handful.core.errors import AccessError, ServerError

DEFAULT_URL = "http://127.0.0.1:3000"
CONNECT_SECONDS = 10
# The server drops an idle connection after five seconds.
IDLE_SECONDS = 4


class Connection:
    def __init__(self, url: httpx.URL, key: str, timeout: float | None) -> None:
        if not key.isprintable():
            raise AccessError("the API key holds a line break or another control character: copy it again")
        self.url, self.key, self.timeout, self.proxy = url, key, timeout, proxy_for(url)

    def __str__(self) -> str:
        """For messages, so without passwords."""
        through = f" through the proxy {self.proxy.rpartition('@')[2]}" if self.proxy else ""
        return f"{self.url.copy_with(userinfo=b'')}{through}"

    def client_options(self, transport_class: type[httpx.HTTPTransport | httpx.AsyncHTTPTransport]) -> dict[str, Any]:
        """Without a transport of ours, httpx would set up every proxy variable, and fail on one that is never used."""
        try:
            transport = transport_class(proxy=self.proxy, limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS))
        except ImportError as error:
            raise ServerError(
                f"cannot reach {self}: a SOCKS proxy needs `pip install 'httpx[socks]'`; or add the host to NO_PROXY"
            ) from error
        except (ValueError, httpx.InvalidURL):
            raise ServerError(
                f"cannot reach {self}: set {self.url.scheme.upper()}_PROXY to an address like http://HOST:PORT,"
                " or add the host to NO_PROXY"
            ) from None  # The cause would show the proxy's password.
        return {
            "base_url": self.url,
            "headers": {b"Authorization": f"Bearer {self.key}".encode()} if self.key else {},
            "timeout": httpx.Timeout(self.timeout, connect=min(self.timeout or CONNECT_SECONDS, CONNECT_SECONDS)),
            "transport": transport,
        }


def parse_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(_with_scheme(str(url)))
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise ServerError(f"{url!r} is not a server's address: write it like {DEFAULT_URL}")


def proxy_for(url: httpx.URL) -> str | None:
    """The one that the environment or the system names. A proxy's loopback is not ours, so that never has one."""
    proxies = getproxies()
    proxy = (proxies.get(url.scheme) or proxies.get("all", "")).strip()
    if not proxy or _is_this_machine(url.host):
        return None
    # httpx takes these forms of NO_PROXY too, and urllib does not.
    own_forms = {"*", f"{url.scheme}://{url.host}", f"{url.scheme}://{url.netloc.decode()}"}
    is_exempt = own_forms & {entry.strip() for entry in proxies.get("no", "").split(",")}
    return None if is_exempt or proxy_bypass(f"{url.host}:{url.port or ''}") else _with_scheme(proxy)


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, ValueError):
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _with_scheme(address: str) -> str:
    return address.strip() if "://" in address else f"http://{address.strip()}"
