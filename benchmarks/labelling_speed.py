"""Time a Project from a decision to the next suggestions, on a pile that is blended from one set's features.

    python -m benchmarks.labelling_speed --set FOLDER_OF_CLASSES --work DIR --images 5000 --labels 100 1000 3000

The pile is kept in DIR, and takes 30 kB an image. The peak memory is that of this process, so run it again for that
figure after the run that makes the pile.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import handful
from benchmarks.labelling_piles import Pile, read_pile, rows_of, write_project

ROUND, ROUNDS = 10, 5


def blends(pile: Pile, count: int) -> Iterator[np.ndarray]:
    """Row n is mostly the set's row n, going round and round. The rest is three others, so no two rows are alike."""
    rows, random = np.array(pile.features), np.random.default_rng(0)
    offsets = rows - rows.mean(0)
    for number in range(count):
        yield rows[number % len(rows)] + 0.4 * offsets[random.integers(len(rows), size=3)].sum(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default="default")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--labels", type=int, nargs="+", default=[100, 1000, 3000], help="in rising order")
    options = parser.parse_args()

    model = handful.load(options.model, cache=True)
    pile = read_pile(options.set, model, options.work)
    if not (folder := options.work / f"{options.set.name}-{options.images}").exists():
        write_project(folder, blends(pile, options.images), model)

    start = time.perf_counter(), time.process_time()
    with handful.Project(folder / "project", folder / "photos", model) as project:

        def answer(names: list[str]) -> None:
            project.label(dict(zip(names, pile.truth[rows_of(names) % len(pile)], strict=True)))

        project.unlabel(project.labels)
        names = project.suggest(ROUND)
        print(f"opened, with the first suggestions: {describe(since(start))}")
        shuffled = np.random.default_rng(0).permutation(project.names).tolist()
        for count in options.labels:
            answer(shuffled[:count])
            times = []
            for _ in range(ROUNDS):
                start = time.perf_counter(), time.process_time()
                answer(names)
                names = project.suggest(ROUND)
                times.append(since(start))
            print(f"{count:,} labels: median {describe(np.median(times, 0))}, slowest {describe(np.max(times, 0))}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def since(start: tuple[float, float]) -> np.ndarray:
    return np.subtract((time.perf_counter(), time.process_time()), start)


def describe(seconds: np.ndarray) -> str:
    return f"{seconds[0]:.2f} s ({seconds[1]:.2f} s of CPU)"


if __name__ == "__main__":
    main()
