"""What `handful batch` costs beyond the work that it cannot avoid, and how its memory grows with the tasks.

    python benchmarks/batch.py IMAGES --tasks 1000 10000

IMAGES is a folder of class folders. Seeded tasks are drawn from a pool of its images, and the whole command is timed,
from process start, with no features cached. The floor is measured in one loaded model: each image of the pool embedded
once, then each task adapted and predicted from features that are already in memory.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import handful
from handful.inputs import Source, list_classes
from handful.render.text import aligned

COMMAND = [sys.executable, "-c", "from handful.cli import main; main()", "batch"]
WAYS = 5

Pool = dict[str, list[str]]


def choose_pool(folder: Path, size: int, each: int) -> Pool:
    classes = {label: images for label, images in list_classes(folder.absolute()).items() if len(images) >= each}
    pool: Pool = {label: [] for label in list(classes)[: size // each]}
    chosen = [(place, label) for place in range(size) for label in pool if place < len(classes[label])][:size]
    if len(pool) < WAYS or len(chosen) < size:
        sys.exit(f"{folder} needs {size} images, in {WAYS} or more classes of at least {each}")
    for place, label in chosen:
        pool[label].append(str(classes[label][place].content))
    return pool


def write_tasks(path: Path, pool: Pool, count: int, shots: int, each: int) -> Path:
    draw = random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            images = {label: draw.sample(pool[label], each) for label in draw.sample(list(pool), WAYS)}
            support = {label: paths[:shots] for label, paths in images.items()}
            truth = {image: label for label, paths in images.items() for image in paths[shots:]}
            print(json.dumps({"id": number, "support": support, "target": list(truth), "truth": truth}), file=file)
    return path


def run_command(tasks: Path, model: str) -> tuple[float, float]:
    """Seconds, and peak resident memory in MB."""
    command = [*COMMAND, str(tasks), f"{tasks}.out.jsonl", "--model", model, "--no-cache"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("handful batch failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure_floor(tasks: Path, pool: Pool, name: str) -> tuple[float, float]:
    """Seconds to embed the pool, and to adapt and predict every task."""
    model = handful.load(name)
    paths = [path for images in pool.values() for path in images]
    start = time.perf_counter()
    rows = dict(zip(paths, model.pipeline.encoder.embed([Source(path, Path(path)) for path in paths]), strict=True))
    embedding = time.perf_counter() - start

    adapting = 0.0
    for task in map(json.loads, tasks.read_text().splitlines()):
        support = np.stack([rows[path] for images in task["support"].values() for path in images])
        numbers = [number for number, images in enumerate(task["support"].values()) for _ in images]
        target = np.stack([rows[path] for path in task["target"]])
        start = time.perf_counter()
        model.pipeline.head.predict(model.pipeline.head.adapt(support, numbers), target)
        adapting += time.perf_counter() - start
    return embedding, adapting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--tasks", type=int, nargs="+", default=[1000], help="the floor is measured for the first")
    parser.add_argument("--pool", type=int, default=900, help="how many distinct images the tasks share")
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--targets", type=int, default=5, help="for each of the five classes")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()

    each = options.shots + options.targets
    pool = choose_pool(options.images, options.pool, each)
    with tempfile.TemporaryDirectory() as scratch:
        warm_up, *files = (
            write_tasks(Path(scratch, f"{place}.jsonl"), pool, count, options.shots, each)
            for place, count in enumerate([1, *options.tasks])
        )
        run_command(warm_up, options.model)  # First use prepares the trunk.
        # Before this process loads a model: a child's peak memory starts from its parent's.
        runs = [run_command(file, options.model) for file in files]
        embedding, adapting = measure_floor(files[0], pool, options.model)

    rows: list[list[object]] = [["tasks", "seconds", "tasks a second", "peak MB", "against the first"]]
    for count, (seconds, memory) in zip(options.tasks, runs, strict=True):
        rows.append([count, f"{seconds:.1f}", f"{count / seconds:.1f}", f"{memory:.0f}", f"{memory / runs[0][1]:.2f}"])
    print(*aligned(rows), sep="\n")
    print(
        f"Floor: {embedding:.1f} s to embed {options.pool} images, {adapting:.1f} s for {options.tasks[0]} adaptations"
    )
    print(f"The command took {runs[0][0] / (embedding + adapting):.2f} times the floor")


if __name__ == "__main__":
    main()
