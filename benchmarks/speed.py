"""Time handful beside the PyTorch script in speed_peer.py, from image files to labels.

    pip install -e '.[dev]' easyfsl
    python -m benchmarks.speed --data FOLDER_OF_CLASS_FOLDERS [--model M] [--device D] [MEASURE...]

The two sides take turns, and each figure is a median with its range. Run it on a quiet Linux machine.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import handful
from handful.inputs import decode, list_classes, read_support, read_targets
from handful.threads import map_in_threads
from tests.live_server import live_server

WAYS, SHOTS, TARGETS_PER_CLASS = 5, 5, 15
PHOTO_SIZE = (4000, 3000)
Times = dict[str, list[float]]


@dataclass(frozen=True)
class Task:
    support: Path
    target: Path

    def renew(self) -> None:
        """Add a byte to the end of each file, so that no cache knows it."""
        for path in [*self.support.glob("*/*"), *self.target.iterdir()]:
            with path.open("ab") as file:
                file.write(b"\0")


@dataclass
class Bench:
    options: argparse.Namespace
    scratch: Path
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @cached_property
    def model(self) -> handful.Model:
        return handful.load(self.options.model, self.options.device)

    @cached_property
    def peer(self) -> Any:
        from benchmarks.speed_peer import Peer

        return Peer(self.model.device)

    @cached_property
    def originals(self) -> list[list[Path]]:
        return [[image.content for image in images] for images in list_classes(self.options.data).values()][:WAYS]

    @cached_property
    def task(self) -> Task:
        return self.write_task("task", TARGETS_PER_CLASS)

    @cached_property
    def grain(self) -> np.ndarray:
        return self.random.normal(0, 4, (*PHOTO_SIZE[::-1], 1)).astype(np.int16)

    def write_task(self, name: str, targets_per_class: int, *, large: bool = False) -> Task:
        task = Task(self.scratch / name / "support", self.scratch / name / "target")
        for label, originals in enumerate(self.originals):
            paths = [task.support / str(label) / f"{number}.jpg" for number in range(SHOTS)]
            paths += [task.target / f"{label}-{number}.jpg" for number in range(targets_per_class)]
            for number, path in enumerate(paths):
                self.write_photo(originals[number % len(originals)], path, large=large)
        return task

    def write_photo(self, original: Path, path: Path, *, large: bool) -> None:
        """A random crop, so that no two are alike. A large one gets grain, since decoding time follows file size."""
        with Image.open(original) as image:
            box = np.array([0, 0, 0.9, 0.9]) + self.random.uniform(0, 0.1, 4)
            photo = image.convert("RGB").resize(
                PHOTO_SIZE if large else image.size, Image.Resampling.BILINEAR, tuple(box * (image.size * 2))
            )
        if large:
            photo = Image.fromarray((np.asarray(photo) + self.grain).clip(0, 255).astype(np.uint8))
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.save(path, quality=92)

    def take_turns(self, task: Task, sides: dict[str, Callable[[], object]], *, warm_up: bool = True) -> Times:
        times: Times = defaultdict(list)
        for _ in range(warm_up + self.options.repeats):
            task.renew()
            for name, side in sides.items():
                times[name].append(seconds(side))
        return {name: values[warm_up:] for name, values in times.items()}


class Stages:
    """A timer that adds up the time under each name."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.totals[stage] += time.perf_counter() - start

    def __str__(self) -> str:
        return ", ".join(f"{stage} {1000 * total:,.0f} ms" for stage, total in self.totals.items())


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def spread(values: Any, unit: str) -> str:
    return f"{np.median(values):.3g}{unit} ({min(values):.3g} to {max(values):.3g})"


def report(work: str, times: Times, ours: str, other: str, bar: str) -> None:
    ratios = np.divide(times[other], times[ours])
    cells = [work, spread(times[ours], " s"), f"{other}: {spread(times[other], ' s')}", spread(ratios, "x"), bar]
    print("|", " | ".join(cells), "|", flush=True)


def race(bench: Bench, task: Task, work: str, bar: str) -> Times:
    ours = partial(bench.model.adapt_and_predict, task.support, task.target)
    peer = partial(bench.peer.label, task.support, task.target)
    bench.model.adapt_and_predict(bench.task.support, bench.task.target)
    bench.peer.label(bench.task.support, bench.task.target)
    times = bench.take_turns(task, {"peer": peer, "first time": ours, "again": ours}, warm_up=False)
    report(work, times, "first time", "peer", bar)
    return times


def stages(bench: Bench, task: Task) -> None:
    """One further run of each side. Our decoding overlaps the trunk inside "embed", so it is also timed alone."""
    ours, peer, settings = Stages(), Stages(), bench.model.settings
    task.renew()
    with ours("list"):
        support, targets = read_support(task.support, settings), read_targets(task.target, settings)
    bench.model.run(support, targets, timer=ours)
    with ours("decoding alone"):
        decode_one = partial(decode, size=bench.model.embedder.size, settings=settings)
        list(map_in_threads(decode_one, [*support.sources, *targets], settings.threads))
    bench.peer.label(task.support, task.target, peer)
    print(f"| by stage | {ours} | peer: {peer} | | |", flush=True)


def small(bench: Bench) -> None:
    times = race(bench, bench.task, "5 ways, 5 shots, 75 new targets", "3x")
    stages(bench, bench.task)
    report("The same task again", times, "again", "first time", "20x")


def supports(bench: Bench) -> None:
    """The head alone, on features that are real ones with noise."""
    model = bench.model
    rows = model.embedder.embed(read_targets(bench.task.target, model.settings))
    heads = {model.device: model.head, "cpu": handful.load(bench.options.model, "cpu").head}
    for size in (25, 500 // bench.options.smaller, 5000 // bench.options.smaller):
        origins = np.arange(size) % len(rows)
        shown = (rows[origins] + rows.std(0) * bench.random.normal(size=rows[origins].shape)).astype(np.float32)
        cells = []
        for device, head in heads.items():
            times: Times = defaultdict(list)
            for _ in range(1 + min(bench.options.repeats, 3)):
                order = bench.random.permutation(size)  # so that no cache knows it
                start = time.perf_counter()
                adapted = head.adapt(shown[order], (origins[order] * WAYS // min(size, len(rows))).tolist())
                times["adapt"].append(time.perf_counter() - start)
                times["predict"].append(seconds(partial(head.predict, adapted, rows)))
            cells.append(
                ", ".join(f"{stage} {spread(each[1:], ' s')}" for stage, each in times.items()) + f" on {device}"
            )
        print(
            f"| The head alone: {size:,} examples, {len(rows)} targets | {cells[0]} | {''.join(cells[1:])} | | |",
            flush=True,
        )


def photos(bench: Bench) -> None:
    task = bench.write_task("photos", TARGETS_PER_CLASS, large=True)
    megabytes = np.mean([path.stat().st_size for path in task.target.iterdir()]) / 1e6
    race(bench, task, f"The same from 12-megapixel JPEGs of {megabytes:.1f} MB", "4x")
    stages(bench, task)


def start(bench: Bench) -> None:
    task, device = bench.task, bench.model.device
    ours = [Path(sys.executable).with_name("handful"), "predict", task.support, task.target, "--no-cache"]
    ours += ["--model", bench.options.model, "--device", device]
    peer = [sys.executable, Path(__file__).with_name("speed_peer.py"), task.support, task.target, device]
    _ = bench.peer  # Downloads its weights, so that the script need not ask the hub.
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    times = bench.take_turns(task, {"peer": partial(run, peer), "ours": partial(run, ours)})
    report("From process start to the first answer", times, "ours", "peer", "4x")


def served(bench: Bench) -> None:
    task, model = bench.task, bench.model
    environment = {"HANDFUL_MODEL": model.bundle.folder, "HANDFUL_DEVICE": model.device}
    with live_server(bench.scratch / "server", **environment) as server, handful.Client(server.url) as client:
        sides = {"local": model.adapt_and_predict, "server": client.adapt_and_predict}
        times = bench.take_turns(task, {name: partial(call, task.support, task.target) for name, call in sides.items()})
        report("Through the server, on loopback", times, "server", "local", "0.87x")
        frames(bench, client)


def frames(bench: Bench, client: Any) -> None:
    count, model = bench.options.classifiers, bench.model
    pool = bench.write_task("frames", -(-count // WAYS)).target
    by_class = [sorted(pool.glob(f"{label}-*")) for label in range(WAYS)]
    for number in range(count):
        support = {label: bench.random.permutation(paths)[:SHOTS] for label, paths in enumerate(bench.originals)}
        model.adapt(support).save(bench.scratch / f"{number}.handful")

    times: Times = defaultdict(list)
    for number in bench.random.permutation(count):
        frame = by_class[number % WAYS][number // WAYS]
        times["embed"].append(seconds(partial(model.embedder.embed, read_targets(frame, model.settings))))
        times["frame"].append(seconds(partial(client.adapt_and_predict, bench.scratch / f"{number}.handful", frame)))
    middle, slow, embed = *1000 * np.percentile(times["frame"], [50, 95]), 1000 * np.median(times["embed"])
    print(
        f"| One new frame against one of {count} saved classifiers, over HTTP | p50 {middle:.1f} ms, p95 {slow:.1f} ms"
        f" | embedding one image: {embed:.1f} ms | {embed / slow:.2f}x | 0.5x |",
        flush=True,
    )


def label_pile(model: str, device: Any, task: Task) -> tuple[float, float]:
    """Seconds and peak MB. It runs in a new process, so the peak is this call's."""
    taken = seconds(partial(handful.load(model, device).adapt_and_predict, task.support, task.target))
    return taken, int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def piles(bench: Bench) -> None:
    runs = []
    for size in (bench.options.pile // 10, bench.options.pile):
        task = bench.write_task(f"pile-{size}", size // WAYS)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            taken, peak = process.submit(label_pile, bench.options.model, bench.options.device, task).result()
        runs.append((size, taken, f"{taken:.1f} s, peak {peak:,.0f} MB"))
    (few, short, small_run), (many, long, large_run) = runs
    print(
        f"| {many:,} targets, one run | {large_run} | {few:,} targets: {small_run} | {long / short:.1f} times as long"
        " | 11 times, 1,000 MB |",
        flush=True,
    )


MEASURES = {measure.__name__: measure for measure in (small, supports, photos, start, served, piles)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="five or more class folders of photos")
    parser.add_argument("--model", default="default")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--classifiers", type=int, default=300)
    parser.add_argument("--pile", type=int, default=10_000, help="the larger pile; the other is a tenth of it")
    parser.add_argument("--smaller", type=int, default=1, help="divides the large supports, for a rehearsal")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure called {unknown.pop()}")

    with TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        print(f"{bench.model}, {bench.model.settings.threads} threads, {options.repeats} turns\n")
        print("| Work | handful | Against | Speed-up | Aim |\n|---|---|---|---|---|")
        for name in options.measures or MEASURES:
            MEASURES[name](bench)


if __name__ == "__main__":
    main()
