"""Prometheus metrics, beside the request counts and durations that BentoML keeps."""

import os
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil
from prometheus_client import Counter, Gauge, Histogram, multiprocess

STAGE_SECONDS = Histogram(
    "handful_stage_seconds",
    "Time that a request spent in each stage",
    ["stage"],
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 900),
)
IMAGES = Counter("handful_images", "Support and target images in answered requests", ["model"])
ERRORS = Counter("handful_errors", "Requests that ended in an error", ["code"])
STORE_FAILURES = Counter("handful_store_failures", "Calls to the store of classifiers that failed")
LOADS = Counter("handful_version_loads", "Published versions that were read from the store and adapted to")
DROPPED_VERSIONS = Counter("handful_dropped_version_series", "Versions whose series made way for another's")
QUEUED = Gauge("handful_queued_requests", "Requests that are waiting or running", multiprocess_mode="livesum")
UPLOADING = Gauge("handful_uploading_requests", "Requests whose body is still arriving", multiprocess_mode="livesum")


def forget_dead_workers() -> None:
    """The requests of a worker that was killed would stay in the gauges for good."""
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        for process_id in {int(path.stem.rpartition("_")[2]) for path in Path(folder).glob("gauge_live*.db")}:
            if not psutil.pid_exists(process_id):
                with suppress(OSError):  # Another new worker may be first, and Windows keeps a file that is being read.
                    multiprocess.mark_process_dead(process_id)


def timed(stage: str) -> AbstractContextManager[object]:
    return STAGE_SECONDS.labels(stage).time()


class Stopwatch:
    """Times consecutive stages that begin in one place, or thread, and end in another."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    def end(self, stage: str) -> None:
        started, self._since = self._since, time.perf_counter()
        STAGE_SECONDS.labels(stage).observe(self._since - started)
