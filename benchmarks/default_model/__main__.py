"""Build a shipped model: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [--model default|fast|accurate] [--weights BUNDLE] [--set KEY=VALUE]...

The bundle appears in WORK/bundles. Run it again to resume. `--weights default-1` gives the shipped default, and the
other two start from the shipped default.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.sets import build, names_of
from handful.bundle import open_bundle
from handful.settings import Settings
from handful_training.export.bundle import export_reconfigured
from handful_training.recipes.config import load_config

SERVED_CONFIGS = {"default": "default-served", "fast": "fast", "accurate": "accurate"}


def train(model: str, work: Path) -> Path:
    is_carried_over = model != "default"
    for name in load_config(model).data.sets or names_of("train") + names_of("validation"):
        build(name, work)
    run, bundle = work / "runs" / model, work / "trained" / model
    options = ("--init", "default") if is_carried_over else ("--validation", work / "validation")
    handful_train("fit", model, "--data", work / "train", *options, "--out", run)
    handful_train("export", run, bundle, "--force")
    return bundle


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("--model", choices=SERVED_CONFIGS, default="default")
    parser.add_argument("--weights", metavar="BUNDLE", help="take this bundle's weights, and train none")
    parser.add_argument("--sets", choices=["train", "validation", "test"], help="only build these, in WORK")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a served setting")
    parser.add_argument("--name", help="of the bundle (default: the model's)")
    options = parser.parse_args()

    if options.sets:
        for name in names_of(options.sets):
            build(name, options.work)
    else:
        trained = open_bundle(options.weights or train(options.model, options.work), Settings.from_environment())
        config = load_config(SERVED_CONFIGS[options.model], options.set)
        export_reconfigured(trained, config, options.work / "bundles" / (options.name or options.model), force=True)


if __name__ == "__main__":
    main()
