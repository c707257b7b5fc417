"""On a server without keys, anyone may predict. Only this computer's own programs, and the playground, may write."""

import re
from functools import cache
from ipaddress import ip_address

import psutil
from starlette.datastructures import Headers

from handful_serving.access.caller import Caller

ADVICE = "start it with HANDFUL_API_KEY, and send that key"


def keyless_caller(headers: Headers) -> Caller:
    reason = _why_untrusted(headers)
    return Caller(
        None, reason and f"changing classifiers or seeing their examples needs a key, since {reason}: {ADVICE}"
    )


def _why_untrusted(headers: Headers) -> str | None:
    if not listens_on_loopback_alone():
        return "other computers can reach this server"
    # Any other name may be a site that has pointed itself at this computer.
    if not _is_loopback(host := headers.get("Host", "")):
        return "the request is not addressed to 127.0.0.1 or localhost"
    if not all(map(_is_loopback, _forwarded_for(headers))):
        return "the request came from another computer, through a proxy"
    is_own_origin = headers.get("Origin", f"//{host}").partition("//")[2] == host
    if not is_own_origin or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return "the request came from a page of another site"
    return None


@cache
def listens_on_loopback_alone() -> bool:
    """BentoML does not tell a worker its `--host`, so the worker looks at the socket that it was handed."""
    hosts = [each.laddr[0] for each in psutil.Process().net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    return bool(hosts) and all(map(_is_loopback, hosts))


def _forwarded_for(headers: Headers) -> list[str]:
    lists = headers.getlist("X-Forwarded-For") + headers.getlist("X-Real-IP")
    standard = re.findall(r'for="?([^";,]*)', ",".join(headers.getlist("Forwarded")), re.IGNORECASE)
    return [address.strip() for each in lists for address in each.split(",")] + standard


def _is_loopback(address: str) -> bool:
    """It may have a port."""
    match = re.fullmatch(r"\[(.+)\](?::\d+)?|([^:]+):\d+", address)
    host = (match[1] or match[2]) if match else address
    try:
        parsed = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback
