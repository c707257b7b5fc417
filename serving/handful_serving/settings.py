"""The server's `HANDFUL_*` variables, beside those that it shares with local calls."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt

from handful.bundle import DEFAULT_MODEL
from handful.protocol import Limits
from handful.runtime.spread import worker_devices
from handful.settings import Settings


class ServerSettings(Settings):
    model: str = DEFAULT_MODEL
    """The model of a request that names none: a name, or a bundle's folder."""
    device: str = "auto"
    workers: PositiveInt = 1

    max_images: PositiveInt = 10_000
    """Room for the largest support, and as many targets."""
    max_body_mib: PositiveInt = 512
    max_queue: PositiveInt = 64
    max_uploads: PositiveInt = 256
    max_uploads_mib: PositiveInt = 4096
    """What a worker's unfinished uploads may hold together. One request of `max_body_mib` always fits."""
    deadline_seconds: PositiveFloat = 15 * 60

    @property
    def limits(self) -> Limits:
        return Limits(images=self.max_images, body_bytes=self.max_body_mib << 20)

    def for_worker(self, number: int) -> Self:
        """Workers, from 1, take the GPUs in turn. They divide the cores, unless `HANDFUL_THREADS` is set."""
        devices = worker_devices(self.device)
        threads = self.threads if "threads" in self.model_fields_set else max(1, self.threads // self.workers)
        return self.model_copy(update={"threads": threads, "device": devices[(number - 1) % len(devices)]})
