"""A real `bentoml serve` process on a free loopback port, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[1]
START_SECONDS = 180


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def bentoml_command(*arguments):
    return [sys.executable, "-m", "bentoml", *map(str, arguments)]


def bentoml_environment(folder, **variables):
    """The caller's environment, with BentoML's files, the store and all temporary files inside `folder`."""
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    own = {"BENTOML_HOME": folder / "bentoml", "TMPDIR": folder / "tmp", "BENTOML_DO_NOT_TRACK": "true"}
    own["HANDFUL_STORE"] = folder / "store"
    return os.environ | {name: str(value) for name, value in (own | variables).items()}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} seconds")
        time.sleep(0.02)
    return value


class LiveServer:
    """Can be stopped or killed, and started again on the same port."""

    def __init__(self, folder, *, arguments=("handful_serving:Handful",), cwd=None, **variables):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._command = bentoml_command("serve", *arguments, "--port", self.port)
        self._environment = bentoml_environment(self.folder, **variables)
        self._cwd = cwd or self.folder
        self._log = self.folder / "server.log"

    @property
    def log(self):
        return self._log.read_text()

    @property
    def workers(self):
        return psutil.Process(self.process.pid).children()

    def metric(self, name, headers=None, **labels):
        """The sum of the samples that have those labels."""
        families = text_string_to_metric_families(httpx.get(f"{self.url}/metrics", headers=headers, timeout=60).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    def start(self):
        self.launch()
        with httpx.Client(base_url=self.url, trust_env=False) as http:
            wait_until(lambda: self._is_ready(http), START_SECONDS)

    def launch(self):
        """Start without waiting."""
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._cwd, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _is_ready(self, http):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited with status {self.process.returncode}:\n{self.log}")
        with suppress(httpx.TransportError):
            return http.get("/readyz").is_success

    def stop(self):
        """SIGTERM, as an operator would send it."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        if self.process and self.process.poll() is None:
            workers = self.workers
            self.process.kill()
            self.process.wait()
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


@contextmanager
def live_server(folder, **options):
    """Serve until the block ends. Capitalised options are environment variables, such as `HANDFUL_MODEL=bundle`."""
    server = LiveServer(folder, **options)
    try:
        server.start()
        yield server
    finally:
        server.kill()
