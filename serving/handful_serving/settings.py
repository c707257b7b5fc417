"""The server's `HANDFUL_*` variables, beside those that it shares with local calls."""

import re
from pathlib import Path
from typing import Self

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from handful.bundle import DEFAULT_MODEL
from handful.core.errors import LimitError
from handful.core.settings import Settings
from handful.onnx import driver
from handful.wire.protocol import Limits


class ServerSettings(Settings):
    model: str = DEFAULT_MODEL
    """The model of a request that names none: a name, or a bundle's folder."""
    device: str = "auto"
    workers: PositiveInt = 1

    max_images: PositiveInt = 10_000
    """Room for the largest support, and as many targets."""
    max_body_mib: PositiveInt = 512
    max_reply_mib: PositiveInt = 2048
    max_decode_mib: PositiveInt = 1280
    max_queue: PositiveInt = 64
    max_uploads: PositiveInt = 256
    max_uploads_mib: PositiveInt = 4096
    """What a worker's unfinished uploads may hold together. One request of `max_body_mib` always fits."""
    deadline_seconds: PositiveFloat = 15 * 60
    work_memory_mib: PositiveInt = 768
    """What the requests that run at one moment may need together. Small ones have a third as much to themselves."""

    store: str = Field(default_factory=lambda: str(user_data_path("handful", appauthor=False) / "store"))
    """Of published classifiers: a folder, or an s3:// URL."""
    keys: Path | None = None
    """A TOML file of named keys."""
    classifier_memory_mib: PositiveInt = 512
    """For the published versions that a worker has adapted to."""
    max_classifiers: PositiveInt = 10_000
    max_versions: PositiveInt = 1000
    max_classifier_mib: PositiveInt = 1024
    max_measured_versions: PositiveInt = 100

    @field_validator("store")
    @classmethod
    def _folder_or_bucket(cls, place: str) -> str:
        if re.fullmatch(r"s3://[^/@:\s]+(/.*)?", place):
            return place
        if re.match(r"\w\w+:/", place):
            raise ValueError("write a folder's path, or s3://bucket/prefix")
        return str(Path(place).expanduser().absolute())

    @property
    def limits(self) -> Limits:
        return Limits(images=self.max_images, body_bytes=self.max_body_mib << 20)

    @property
    def may_use_gpu(self) -> bool:
        return self.device != "cpu" and driver.gpu_count() > 0

    @property
    def has_default_budgets(self) -> bool:
        budgets = {
            "memory_cache_mib",
            "adapted_cache_mib",
            "classifier_memory_mib",
            "decode_memory_mib",
            "work_memory_mib",
        }
        return budgets.isdisjoint(self.model_fields_set)

    def check_reply(self, size: int) -> None:
        if size > self.max_reply_mib << 20:
            raise LimitError(
                f"the reply would be larger than {self.max_reply_mib:,} MiB, the server's limit"
                " (HANDFUL_MAX_REPLY_MIB): send fewer images at a time"
            )

    def check_classifier(self, size: int) -> None:
        if size > self.max_classifier_mib << 20:
            raise LimitError(
                f"the classifier's file would be larger than {self.max_classifier_mib:,} MiB, the server's limit"
                " (HANDFUL_MAX_CLASSIFIER_MIB): publish fewer examples"
            )

    def for_worker(self, device: str) -> Self:
        """Workers divide the cores, unless `HANDFUL_THREADS` is set."""
        threads = self.threads if "threads" in self.model_fields_set else max(1, self.threads // self.workers)
        return self.model_copy(update={"threads": threads, "device": device})
