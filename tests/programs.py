"""A real S3 server and a real proxy, on loopback and with their usage reports off. `.ci/programs` installs them."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.live_server import ROOT, START_SECONDS, free_port, wait_until

BUCKET, ACCESS_KEY, SECRET_KEY = "handful", "test-access", "test-secret"
PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    """SeaweedFS, with one bucket. It can be killed, and started again with what it held."""

    def __init__(self, folder):
        self._folder, self._ports = folder, dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.url = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
        }
        identity = {"name": "test", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}
        (folder / "s3.json").write_text(
            json.dumps({"identities": [identity | {"actions": ["Admin", "Read", "Write"]}]})
        )

    def start(self):
        options = self._ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "dir": "."}
        options |= {"s3.config": "s3.json", "s3.port.iceberg": 0, "master.peers": "none", "volume.max": 100}
        options |= {"master.volumeSizeLimitMB": 64, "volume.minFreeSpace": "1GiB"}
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "weed.log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_until(self._is_ready, START_SECONDS)

    def _is_ready(self):
        assert self.process.poll() is None, (self._folder / "weed.log").read_text()
        with suppress(httpx.HTTPError, BaseError, FileNotFoundError):
            httpx.post(f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{BUCKET}/", trust_env=False)
            options = {"client_options": {"allow_http": True, "timeout": "1s"}, "retry_config": {"max_retries": 0}}
            store = S3Store(
                BUCKET, endpoint=self.url, access_key_id=ACCESS_KEY, secret_access_key=SECRET_KEY, **options
            )
            # A new server takes one write, which makes its first volume, and then holds others back for up to 20 s.
            return store.put("first", b"yes") and store.put("second", b"yes")

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def s3_server(folder):
    server = S3Server(folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def proxy(folder, first, second):
    """Traefik, with the guide's configuration, in front of two URLs. Gives its own."""
    routes = (ROOT / "examples/serving/traefik.yml").read_text()
    routes = routes.replace("http://127.0.0.1:3001\n", f"{first}\n").replace("http://127.0.0.1:3002\n", f"{second}\n")
    (folder / "routes.yml").write_text(routes)
    address = f"127.0.0.1:{free_port()}"
    command = ["traefik", f"--entryPoints.web.address={address}", "--providers.file.filename=routes.yml"]
    command += ["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/readyz", trust_env=False).is_success

    with (folder / "traefik.log").open("a") as log, subprocess.Popen(command, cwd=folder, stdout=log) as process:
        try:
            wait_until(is_ready, START_SECONDS)
            yield f"http://{address}"
        finally:
            process.kill()
