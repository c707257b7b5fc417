"""Build the shipped models: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [--model NAME]...

The bundles appear in WORK/bundles. Run it again to resume. Each model is built from the config of its name, and from
nothing but the sets: `fast` and `accurate` start from the `default` that this builds.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.rotations import learned_rotations
from benchmarks.default_model.sets import build, names_of
from handful_training.export.bundle import export_untrained
from handful_training.recipes.config import load_config

MODELS = ("default", "fast", "accurate", "detail", "sca", "caml")


def training_sets(work: Path) -> Path:
    for name in names_of("train"):
        build(name, work)
    return work / "train"


def built(name: str, work: Path) -> Path:
    config, bundle = load_config(name), work / "bundles" / name
    if bundle.exists():
        return bundle
    if name == "detail":
        export_untrained(config, {"backbone.turns": learned_rotations(config, training_sets(work))}, bundle)
    else:
        start = ("--init", built(config.init, work)) if config.init else ()
        handful_train("fit", name, *start, "--data", training_sets(work), "--out", work / "runs" / name)
        handful_train("export", work / "runs" / name, bundle)
    return bundle


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--sets", choices=["train", "validation", "test"], help="only build these, in WORK")
    options = parser.parse_args()

    if options.sets:
        for name in names_of(options.sets):
            build(name, options.work)
        return
    for model in options.model or MODELS:
        built(model, options.work)


if __name__ == "__main__":
    main()
