"""Time, memory and accuracy of adapting to 5,000 examples whose features are at hand.

    python -m benchmarks.large_support --data FOLDER_OF_SETS [--model M]...

The sets' images are pooled, and those that are not examples are the targets. Each model runs in a new process.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import handful

EXAMPLES = 5_000


def measure(name: str, file: Path, labels: np.ndarray) -> str:
    model, features = handful.load(name, "cpu"), handful.Features.load(file)
    start = time.process_time()
    classifier = model.adapt(features[:EXAMPLES], labels=labels[:EXAMPLES])
    seconds, peak = time.process_time() - start, peak_megabytes()
    accuracy = np.mean(classifier.predict(features[EXAMPLES:]).labels == labels[EXAMPLES:])
    return f"| `{model.name}` | {len(set(labels))} | {seconds:.1f} | {peak:,.0f} | {100 * accuracy:.1f} |"


def peak_megabytes() -> float:
    """Linux's own figure: `ru_maxrss` would inherit the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", action="append", help="default: default")
    options = parser.parse_args()

    print("| Model | Classes | CPU seconds | Peak MB | Accuracy on the other images, % |\n|---|---|---|---|---|")
    for name in options.model or ["default"]:
        features = handful.load(name, "cpu", cache=True).embed(options.data)
        features = features[np.random.default_rng(0).permutation(len(features))]
        labels = np.array([each.rpartition("/")[0] for each in features.names])
        with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            features.save(file := Path(scratch, "pool.features"))
            print(process.submit(measure, name, file, labels).result(), flush=True)


if __name__ == "__main__":
    main()
