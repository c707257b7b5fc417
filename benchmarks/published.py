"""What a published classifier costs: one frame against a local call, and a thousand classifiers in one worker.

python -m benchmarks.published IMAGES [--only frame|many]

IMAGES is a folder of class folders with 600 images or more.
"""

import argparse
import hashlib
import io
import os
import random
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from uuid import uuid4

import numpy as np
import psutil

import handful
from handful_serving.settings import ServerSettings
from handful_serving.store.folder import Folder
from handful_serving.store.records import Summary
from handful_serving.store.store import Author, Store
from tests.live_server import live_server

LARGE, SMALL, FRAMES = 500, 100, 100
CLASSIFIERS, DIFFERENT_FILES = 1000, 10


class LinkingFolder(Folder):
    """Files with one content are one file on disk. The server still reads, checks and adapts to each."""

    def __init__(self, root):
        super().__init__(root)
        self._firsts = {}

    def put(self, key, file):
        if not key.endswith(".handful") or (first := self._firsts.setdefault(file, key)) == key:
            return super().put(key, file)
        (self._root / key).parent.mkdir(parents=True)
        return os.link(self._root / first, self._root / key)


def timed(call, *arguments):
    began = time.perf_counter()
    outcome = call(*arguments)
    return time.perf_counter() - began, outcome


def one_frame(client, classifier, frames):
    seconds, version = timed(client.publish, "large", classifier)
    print(f"Publishing a classifier of {LARGE} examples, {version.report.file_bytes / 1e6:.0f} MB: {seconds:.1f} s")
    remote, requests, times = client.classifier("large"), [], []
    client._http.event_hooks["request"].append(requests.append)
    for number, frame in enumerate(frames):  # Each frame is new to both, and they take turns to go first.
        calls = [classifier.predict, remote.predict]
        outcomes = {call: timed(call, frame) for call in (calls if number % 2 else calls[::-1])}
        (local_seconds, local), (remote_seconds, answer) = map(outcomes.get, calls)
        np.testing.assert_array_equal(answer.probabilities, local.probabilities)
        times.append((local_seconds, remote_seconds))
    here, there = np.median(times, axis=0)
    draws = np.median(np.random.default_rng(0).choice(times, (2000, len(times))), axis=1)
    low, high = np.percentile(draws[:, 1] / draws[:, 0], [2.5, 97.5])
    print(f"One frame, p50: {1000 * here:.0f} ms locally, {1000 * there:.0f} ms over HTTP", end="")
    print(f", {there / here:.2f} times (95% interval {low:.2f} to {high:.2f}). The answers are equal.")
    last = requests[-1]
    head = len(str(last.url)) + sum(len(name) + len(value) + 4 for name, value in last.headers.raw)
    print(f"The request is the image and {head + len(last.content) - frames[-1].stat().st_size} bytes more")


def many(client, server, classifier, frame, calls):
    store, draw = Store(LinkingFolder(server.folder / "store"), ServerSettings()), random.Random(0)
    names = [name for each in classifier.examples.values() for name in each]
    files = []
    for _ in range(DIFFERENT_FILES):
        small = classifier.remove(draw.sample(names, len(names) - SMALL))
        data, facts = bytes(small), {"model": small.model, "model_id": small.model_id, "classes": small.classes}
        facts |= {"created": datetime.now(UTC), "published_by": None, "examples": SMALL, "pile": 0, "accuracy": None}
        files.append(
            (io.BytesIO(data), Summary(file_bytes=len(data), sha256=hashlib.sha256(data).hexdigest(), **facts))
        )
    for number in range(CLASSIFIERS):
        store.publish(f"c{number}", *files[number % DIFFERENT_FILES], Author(None, uuid4().hex), promote=True)

    client.classifier("c0").predict(frame)
    worker, firsts, sizes = psutil.Process(server.workers[0].pid), {}, []
    for _ in range(calls):
        name = f"c{draw.randrange(CLASSIFIERS)}"
        firsts.setdefault(name, timed(client.classifier(name).predict, frame)[0])
        sizes.append(worker.memory_info().rss >> 20)
    seconds = list(firsts.values())
    print(f"{calls:,} calls to {len(firsts):,} of {CLASSIFIERS:,} classifiers with {SMALL} examples each")
    print(f"First call: p50 {median(seconds):.2f} s, p99 {np.percentile(seconds, 99):.2f} s, most {max(seconds):.2f} s")
    print(f"The worker: {sizes[0]:,} MiB at first, {max(sizes[: calls // 2]):,} at most by half way", end="")
    print(f", {max(sizes):,} in all. The budget is {ServerSettings().classifier_memory_mib} MiB.")
    print(f"Listing them all: {timed(client.classifiers)[0]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--only", choices=["frame", "many"])
    parser.add_argument("--calls", type=int, default=1000)
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.images.glob("*/*") if path.is_file())
    random.Random(0).shuffle(paths)
    examples, frames = paths[:LARGE], paths[LARGE : LARGE + FRAMES]
    features = handful.load(cache=True).adapt(examples, labels=[path.parent.name for path in examples])
    classifier = handful.load().adapt(features)  # Without the disk cache, which may know the frames.
    with (
        tempfile.TemporaryDirectory() as folder,
        live_server(Path(folder)) as server,
        handful.Client(server.url) as client,
    ):
        if arguments.only != "many":
            one_frame(client, classifier, frames)
        if arguments.only != "frame":
            many(client, server, classifier, frames[0], arguments.calls)


if __name__ == "__main__":
    main()
