"""Rebuild the shipped any-shape models: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [MODEL...]

The bundles appear in WORK/bundles. Run it again to resume.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.sets import build, names_of


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("models", nargs="*", default=["default", "sca", "caml"], help="config names")
    parser.add_argument("--test-sets", action="store_true", help="only build those, in WORK/test")
    options = parser.parse_args()

    work = options.work
    for name in names_of("test") if options.test_sets else names_of("train") + names_of("validation"):
        build(name, work)
    if options.test_sets:
        return
    for model in options.models:
        run = work / "runs" / model
        handful_train("fit", model, "--data", work / "train", "--validation", work / "validation", "--out", run)
        handful_train("export", run, work / "bundles" / model, "--force")


if __name__ == "__main__":
    main()
