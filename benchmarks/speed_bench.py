"""What the measures of speed.py share: fresh tasks, clocks, and the rows of their table."""

import argparse
import multiprocessing
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import handful
from handful.inputs import list_classes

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


def row(work: str, ours: str, other: str = "", ratio: str = "", aim: str = "") -> None:
    print(f"| {work} | {ours} | {other} | {ratio} | {aim} |", flush=True)


def report(work: str, times: Times, ours: str, other: str, aim: str) -> None:
    ratios = np.divide(times[other], times[ours])
    row(work, spread(times[ours], " s"), f"{other}: {spread(times[other], ' s')}", spread(ratios, "x"), aim)


def in_new_process(work: Callable[[], object]) -> tuple[float, float]:
    """Its seconds and its peak of memory in MB, to which nothing else adds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_seconds_and_peak, work).result()


def _seconds_and_peak(work: Callable[[], object]) -> tuple[float, float]:
    taken = seconds(work)
    return taken, int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
