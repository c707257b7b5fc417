"""Time this checkout beside another release of handful, from new image files to labels.

    pip install --no-deps --target OTHER CHECKOUT_OF_THE_RELEASE
    python -m benchmarks.speed_release OTHER --data FOLDER_OF_CLASS_FOLDERS [--model M]... [--turns N]

Each runs in a process of its own, and they take turns. A task has 100 images of five classes, of which 25 are examples.
For `detail` it has 40 of one class, of which 8 are. A figure is a median with its range.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed_bench import SHOTS, TARGETS_PER_CLASS, WAYS, spread
from handful.bundle.catalog import FOR_USE

WORKER = """
import json, sys, time, handful
model = handful.load(sys.argv[1], "cpu")
for line in sys.stdin:
    begun = time.perf_counter()
    model.adapt_and_predict(*json.loads(line))
    print(time.perf_counter() - begun, flush=True)
"""
Task = tuple[dict[str, list[str]], list[str]]


def tasks(data: Path, model: str) -> Iterator[Task]:
    """No image comes twice, so no cache holds it. The first task is a small one, to warm up."""
    ways, shots, images = (1, 8, 40) if model == "detail" else (WAYS, SHOTS, SHOTS + TARGETS_PER_CLASS)
    classes = [sorted(map(str, folder.iterdir())) for folder in sorted(data.glob("*/"))]
    yield {str(number): files[:2] for number, files in enumerate(classes[:ways])}, classes[0][2:3]
    for start in range(3, min(map(len, classes)) - images + 1, images):
        for first in range(0, len(classes) - ways + 1, ways):
            chosen = [files[start : start + images] for files in classes[first : first + ways]]
            support = {str(number): files[:shots] for number, files in enumerate(chosen)}
            yield support, [file for files in chosen for file in files[shots:]]


def seconds(worker: subprocess.Popen[str], task: Task) -> float:
    assert worker.stdin and worker.stdout
    print(json.dumps(task), file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


@contextmanager
def timer(model: str, packages: Path | None) -> Iterator[partial[float]]:
    environment = os.environ | ({"PYTHONPATH": str(packages.resolve())} if packages else {})
    command, pipe = [sys.executable, "-c", WORKER, model], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as worker:
        yield partial(seconds, worker)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="the folder that holds the other release's package")
    parser.add_argument("--data", type=Path, required=True, help="five or more class folders of 43 or more photos")
    parser.add_argument("--model", action="append")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if not (options.other / "handful").is_dir():
        parser.error(f"{options.other} holds no package called handful")

    for model in options.model or FOR_USE:
        with timer(model, options.other) as theirs, timer(model, None) as ours:
            turns = list(tasks(options.data, model))[: 1 + options.turns]
            times = np.array([(theirs(task), ours(task)) for task in turns])[1:]
        ratio = spread(times[:, 0] / times[:, 1], "")
        before, after = np.median(times, 0)
        print(f"{model}: {ratio} times as fast, {after:.2f} s against {before:.2f} s in {len(times)} turns", flush=True)


if __name__ == "__main__":
    main()
