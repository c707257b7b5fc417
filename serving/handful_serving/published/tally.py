"""The metrics of each classifier and version.

Prometheus's client can never drop a series that several workers share. These are counted in one SQLite file instead,
which keeps the versions that were used last.
"""

import logging
import os
import sqlite3
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path

from filelock import FileLock
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import INF, floatToGoString

from handful.predictions import UNLIKE_ABOVE
from handful.result import Result
from handful.wire.published import Reference
from handful_serving.metrics import DROPPED_VERSIONS

logger = logging.getLogger("bentoml.handful")

PREFIX = "handful_classifier_"
MOST_LABELS, LABEL_LENGTH, OTHER = 50, 100, "_other"
WAIT_SECONDS = 1
COUNTERS = {
    "predictions": ("label", "Images that were labelled"),
    "unknown": (None, "Images whose probability of being of no class was above 0.5"),
    "errors": ("code", "Requests to predict that failed, and as `skipped`, targets that could not be read"),
}
HISTOGRAMS = {
    "confidence": ((0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, INF), "The probability of each image's label"),
    "seconds": ((0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, INF), "From a whole upload to its answer"),
}
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS versions (name, version, used, PRIMARY KEY (name, version));
CREATE TABLE IF NOT EXISTS counts (
    name, version, metric, label, value, PRIMARY KEY (name, version, metric, label),
    FOREIGN KEY (name, version) REFERENCES versions ON DELETE CASCADE
) WITHOUT ROWID;
"""
ADD = """
INSERT INTO counts VALUES (?, ?, ?, ?, ?)
ON CONFLICT (name, version, metric, label) DO UPDATE SET value = value + excluded.value
"""

Counts = dict[tuple[str, str], float]
"""By metric and label. A histogram's labels are its buckets' places, and `sum`."""


def tally_path() -> Path | str:
    """Beside the other metrics' files. The workers of one server have one parent."""
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    return Path(folder) / f"classifiers-{os.getppid()}.sqlite" if folder else ":memory:"


class Tally:
    """Thread-safe. A fault in it loses counts, and never an answer."""

    def __init__(self, path: Path | str, most_versions: int) -> None:
        self._most_versions, self._lock, self._has_failed = most_versions, threading.Lock(), False
        self._database = sqlite3.connect(path, WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False)
        with nullcontext() if isinstance(path, str) else FileLock(path.with_suffix(".lock")):
            self._database.executescript(SCHEMA)  # SQLite does not wait for another that is switching the journal.

    def count(self, version: Reference, result: Result, seconds: float) -> None:
        shown = {label: str(label)[:LABEL_LENGTH] for label in result.classes[:MOST_LABELS]}
        rows = [row for row, label in enumerate(result.labels) if label is not None]
        # Each label starts at zero, so that `rate` sees its first image.
        counts: Counts = {("predictions", label): 0 for label in shown.values()}
        counts |= Counter(("predictions", shown.get(label, OTHER)) for label in result.labels if label is not None)
        if result.unknown is not None:
            counts["unknown", ""] = int((result.unknown[rows] > UNLIKE_ABOVE).sum())
        if skipped := len(result) - len(rows):
            counts["errors", "skipped"] = skipped
        counts |= _observed("confidence", result.confidence[rows].tolist()) | _observed("seconds", [seconds])
        self._add(version, counts)

    def count_error(self, version: Reference, code: str) -> None:
        self._add(version, {("errors", code): 1})

    def forget(self, removed: Reference) -> None:
        with self._transaction() as database:
            where = "name = ? AND version = coalesce(?, version)"
            database.execute(f"DELETE FROM versions WHERE {where}", (removed.name, removed.version))

    def exposition(self, may_see: Callable[[str], bool]) -> str:
        versions: dict[tuple[str, str], Counts] = defaultdict(dict)
        with self._transaction() as database:
            for name, version, metric, label, value in database.execute("SELECT * FROM counts").fetchall():
                if may_see(name):
                    versions[name, str(version)][metric, label] = value
        (registry := CollectorRegistry()).register(_Snapshot(versions))
        return generate_latest(registry).decode()

    def _add(self, version: Reference, counts: Counts) -> None:
        key = version.name, version.version
        with self._transaction() as database:
            use = "UPDATE versions SET used = ? WHERE name = ? AND version = ?"
            if not database.execute(use, (time.time(), *key)).rowcount:
                oldest = "SELECT rowid FROM versions ORDER BY used DESC LIMIT -1 OFFSET ?"
                dropped = database.execute(f"DELETE FROM versions WHERE rowid IN ({oldest})", [self._most_versions - 1])
                DROPPED_VERSIONS.inc(dropped.rowcount)
                database.execute("INSERT INTO versions VALUES (?, ?, ?)", (*key, time.time()))
            database.executemany(ADD, [(*key, *series, value) for series, value in counts.items()])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            if not self._has_failed:
                logger.error("The classifiers' metrics are losing counts: %s", error)
            self._has_failed = True


def _observed(metric: str, values: list[float]) -> Counts:
    places = Counter((metric, str(bisect_left(HISTOGRAMS[metric][0], value))) for value in values)
    return {**places, (metric, "sum"): sum(values)}


class _Snapshot(Collector):
    def __init__(self, versions: dict[tuple[str, str], Counts]) -> None:
        self._versions = versions

    def collect(self) -> Iterable[Metric]:
        names = ["classifier", "version"]
        for metric, (extra, words) in COUNTERS.items():
            counter = CounterMetricFamily(PREFIX + metric, words, labels=[*names, extra] if extra else names)
            for version, counts in self._versions.items():
                for label, value in ((label, value) for (each, label), value in counts.items() if each == metric):
                    counter.add_metric([*version, label] if extra else version, value)
            yield counter
        for metric, (bounds, words) in HISTOGRAMS.items():
            histogram = HistogramMetricFamily(PREFIX + metric, words, labels=names)
            for version, counts in self._versions.items():
                totals = accumulate(counts.get((metric, str(place)), 0) for place in range(len(bounds)))
                buckets = list(zip(map(floatToGoString, bounds), totals, strict=True))
                histogram.add_metric(version, buckets, counts.get((metric, "sum"), 0))
            yield histogram
