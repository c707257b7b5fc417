"""Load a real server on loopback. Exits with 1 if it misses a bar. Run it on a quiet Linux machine.

    python -m benchmarks.load [--only clients|fairness] [--model M] [--clients 32] [--requests 1000]

clients: each has a task of its own, made of the example's photos, and then come bombs. The server's feature cache is
off, so that every request pays for all its images, and its queue is shorter than the number of clients, so that some
are refused.

fairness: one-image requests are timed alone, and then beside requests with 5,000 examples.
"""

import argparse
import random
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

import handful
from handful.inputs.classifier_file import Example, Index, write_classifier
from handful.wire.protocol import to_reply
from tests import toy
from tests.live_server import ROOT, LiveServer, live_server, wait_until
from tests.serving.bombs import pixel_bomb, send_endless_body, zip_bomb
from tests.serving.forms import file, open_request, support_parts, text

EXAMPLE = ROOT / "examples" / "clothing"
MEMORY_CAP_BYTES = 2 * 10**9
IMAGES_PER_TASK = 3
LEAST_SHARE_OF_PEAK = 0.8
MOST_MEMORY_GROWTH = 0.05
MOST_REFUSAL_SECONDS = 2
LARGE_SUPPORT = 5_000
LARGE_CLASSES = 50
MOST_SLOWDOWN = 5
SECONDS_ALONE = 10
SECONDS_BESIDE = 40


@dataclass(frozen=True)
class Task:
    support: dict[str, list[Path]]
    target: Path
    answer: dict


@dataclass(frozen=True)
class Run:
    images_per_second: float
    latencies: np.ndarray
    refusals: int
    wrong_answers: int
    memory_mb: np.ndarray
    """The worker's resident memory after each answer."""


def make_tasks(model: handful.Model, clients: int) -> Iterator[Task]:
    classes = {folder.name: sorted(folder.iterdir()) for folder in sorted((EXAMPLE / "support").iterdir())}
    targets, chance = sorted((EXAMPLE / "target").iterdir()), random.Random(0)
    for number in range(clients):
        names = chance.sample(sorted(classes), IMAGES_PER_TASK - 1)
        support = {f"{name} {number}": [chance.choice(classes[name])] for name in names}
        target = chance.choice(targets)
        yield Task(support, target, to_reply(model.adapt_and_predict(support, target)))


def run_clients(server: LiveServer, tasks: list[Task], requests: int) -> Run:
    """One client for each task. Each sends its next request as soon as it has an answer."""
    (worker,) = server.workers
    tickets = iter(range(requests))
    answers = []

    def be_client(task: Task, client: handful.Client) -> None:
        with client:
            for _ in tickets:
                sent = time.perf_counter()
                result = client.adapt_and_predict(task.support, task.target)
                now = time.perf_counter()
                answers.append((now, now - sent, to_reply(result) != task.answer, worker.memory_info().rss / 1e6))

    clients = [handful.Client(server.url, retries=20) for _ in tasks]
    refusals = server.metric("handful_errors_total", code="busy")
    started = time.perf_counter()
    with ThreadPoolExecutor(len(tasks)) as pool:
        list(pool.map(be_client, tasks, clients))
    ends, latencies, wrong, memory = np.array(answers).T
    # The last few answers go to clients that were backing off while the server stood idle.
    counted = requests - len(tasks) + 1
    return Run(
        images_per_second=IMAGES_PER_TASK * counted / (np.sort(ends)[counted - 1] - started),
        latencies=latencies,
        refusals=int(server.metric("handful_errors_total", code="busy") - refusals),
        wrong_answers=int(wrong.sum()),
        memory_mb=memory,
    )


def check_load(server: LiveServer, tasks: list[Task], requests: int) -> Iterator[tuple[str, bool]]:
    print("| Clients | Requests | Images a second | p50, ms | p95, ms | Refused with 503, then retried |")
    print("|---|---|---|---|---|---|")
    runs = []
    for clients, least in [(1, requests // 10), (4, requests // 10), (8, requests // 10), (len(tasks), requests)]:
        runs.append(run := run_clients(server, tasks[:clients], max(least, 2 * clients)))
        middle, slow = 1000 * np.percentile(run.latencies, [50, 95])
        cells = [clients, len(run.latencies), f"{run.images_per_second:.0f}", f"{middle:.0f}", f"{slow:.0f}"]
        print("|", " | ".join(map(str, [*cells, run.refusals])), "|", flush=True)

    wrong = sum(run.wrong_answers for run in runs)
    yield f"{wrong} answers differ from the local ones", wrong == 0
    share = runs[-1].images_per_second / max(run.images_per_second for run in runs)
    yield f"throughput with {len(tasks)} clients is {share:.0%} of the peak", share >= LEAST_SHARE_OF_PEAK
    fifths = [np.median(fifth) for fifth in np.array_split(runs[-1].memory_mb, 5)]
    memory = ", ".join(f"{fifth:.0f}" for fifth in fifths)
    yield f"memory in each fifth of the last run is {memory} MB", fifths[-1] <= (1 + MOST_MEMORY_GROWTH) * fifths[0]


def check_bombs(server: LiveServer) -> Iterator[tuple[str, bool]]:
    def upload(name: str, data: bytes) -> Callable[[], int]:
        parts = [*support_parts(), file("target", name, data)]
        return lambda: httpx.post(f"{server.url}/adapt_and_predict", files=parts, timeout=60).status_code

    bombs = {
        "a 2.5-gigapixel PNG": upload("bomb.png", pixel_bomb()),
        "a ZIP of 50 GiB": upload("bomb.zip", zip_bomb(50 * 1024)),
        "an endless body": lambda: send_endless_body(server)[0],
    }
    for name, send in bombs.items():
        started = time.perf_counter()
        status = send()
        seconds = time.perf_counter() - started
        yield f"{name} got {status} in {seconds:.2f} s", status == 413 and seconds < MOST_REFUSAL_SECONDS


def large_classifier(model: handful.Model, seed: int) -> bytes:
    """Random mixes of the example's features stand for 5,000 photos: adapting takes as long whatever the values are."""
    features = model.embed(EXAMPLE / "support")
    mixes = np.random.default_rng(seed).dirichlet([0.1] * len(features), LARGE_SUPPORT).astype(np.float32)
    index = Index(
        model=model.name,
        model_id=model.model_id,
        embedder=features.record.fingerprint,
        embedder_record=features.record,
        doubtful_support=[],
        examples=[Example(name=str(number), label=number % LARGE_CLASSES) for number in range(LARGE_SUPPORT)],
    )
    return write_classifier(index, [], mixes @ np.asarray(features))


def large_upload(seed: int) -> list:
    images = (toy.png("red", seed * LARGE_SUPPORT + number, (32, 32)) for number in range(LARGE_SUPPORT))
    return [
        part
        for number, image in enumerate(images)
        for part in (file("support", f"{number}.png", image), text("labels", str(number % LARGE_CLASSES)))
    ]


class Neighbour(threading.Thread):
    """A large request. It is encoded beforehand, so that it takes no time from the requests that are timed."""

    def __init__(self, server: LiveServer, support: list) -> None:
        super().__init__()
        request = httpx.Request("POST", server.url, files=[*support, file("target", "a.png", toy.png("red"))])
        self._server, self._headers, self._body = server, request.headers, request.read()

    def start(self) -> None:
        self._connection = open_request(self._server, self._headers)
        self._connection.settimeout(None)
        super().start()

    def run(self) -> None:
        self._connection.sendall(self._body)
        self.status = self._connection.recv(12)[-3:].decode()

    def leave(self) -> None:
        with self._connection, suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self.join()
        if self.status not in ("200", ""):
            raise RuntimeError(f"a large request got the status {self.status}")


def check_fairness(server: LiveServer, model: handful.Model) -> Iterator[tuple[str, bool]]:
    """A new frame pays for the trunk. One that the server's cache knows shows any wait much more."""
    client, seeds = handful.Client(server.url), count()
    classifier = client.adapt(EXAMPLE / "support")

    def time_frames(seconds: float, go_on: Callable[[], bool]) -> np.ndarray:
        """Milliseconds [rounds, 2], for a new frame and for the same one again."""
        rounds, end = [], time.perf_counter() + seconds
        while go_on() and time.perf_counter() < end:
            frame, times = toy.png("blue", next(seeds)), [time.perf_counter()]
            for _ in range(2):
                classifier.predict(frame)
                times.append(time.perf_counter())
            rounds.append(np.diff(times))
        return 1000 * np.array(rounds)

    def saved(seed: int) -> list:
        return [file("classifier", "large.handful", large_classifier(model, seed))]

    cases: dict[str, Callable[[], list[list]]] = {
        "nothing": list,
        "a classifier of 5,000": lambda: [saved(0)],
        "the same classifier again": lambda: [saved(0)],
        "5,000 uploaded examples": lambda: [large_upload(0)],
        "two classifiers of 5,000 and two such uploads": lambda: [saved(1), saved(2), large_upload(1), large_upload(2)],
    }
    print("| Beside | Seconds | Frames | New frame: p50, p95, ms | Known frame: p50, p95, ms |\n|---|---|---|---|---|")
    slow = {}
    for name, supports in cases.items():
        neighbours = [Neighbour(server, support) for support in supports()]
        started = time.perf_counter()
        for neighbour in neighbours:
            neighbour.start()
        if neighbours:
            times = time_frames(SECONDS_BESIDE, lambda them=neighbours: any(each.is_alive() for each in them))
        else:
            times = time_frames(SECONDS_ALONE, lambda: True)
        seconds = time.perf_counter() - started
        for neighbour in neighbours:
            neighbour.leave()
        wait_until(lambda: server.metric("handful_queued_requests") == 0)
        middle, slow[name] = np.percentile(times, [50, 95], axis=0)
        cells = [f"{p50:.0f}, {p95:.0f}" for p50, p95 in zip(middle, slow[name], strict=True)]
        print(f"| {name} | {seconds:.1f} | {len(times)} | {cells[0]} | {cells[1]} |", flush=True)
    alone = slow.pop("nothing")
    for name, beside in slow.items():
        new, known = beside / alone
        yield (
            f"beside {name}, p95 is {new:.1f} times that alone, and {known:.1f} for a known frame",
            max(new, known) <= MOST_SLOWDOWN,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["clients", "fairness"])
    parser.add_argument("--model", default="default")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=1000)
    arguments = parser.parse_args()

    model, findings = handful.load(arguments.model), []
    if arguments.only != "fairness":
        tasks = list(make_tasks(model, arguments.clients))
        settings = {"HANDFUL_MEMORY_CACHE_MIB": 0, "HANDFUL_MAX_QUEUE": max(1, 3 * arguments.clients // 4)}
        with serving(model, **settings) as server:
            server.workers[0].rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
            findings += [*check_load(server, tasks, arguments.requests), *check_bombs(server)]
    if arguments.only != "clients":
        with serving(model) as server:
            findings += check_fairness(server, model)
            status = Path(f"/proc/{server.workers[0].pid}/status").read_text()
            print(f"The worker's memory peaked at {int(status.partition('VmHWM:')[2].split()[0]) >> 10:,} MiB.")
    print()
    for finding, is_met in findings:
        print("ok    " if is_met else "MISSED", finding)
    sys.exit(not all(is_met for _, is_met in findings))


@contextmanager
def serving(model: handful.Model, **settings: int) -> Iterator[LiveServer]:
    with (
        TemporaryDirectory() as scratch,
        live_server(Path(scratch), HANDFUL_MODEL=model.pipeline.bundle.folder, **settings) as server,
    ):
        yield server


if __name__ == "__main__":
    main()
