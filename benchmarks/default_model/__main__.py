"""Build the shipped models: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [--model NAME]... [--weights BUNDLE] [--set KEY=VALUE]...

The bundles appear in WORK/bundles. Run it again to resume. Each model is built from the config of its name.
`default`, `fast` and `accurate` start from the weights that the config `base` trains. `--weights base` takes the copy
of those in the package, as the shipped models do.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.rotations import learned_rotations
from benchmarks.default_model.sets import build, names_of
from handful.bundle import read_bundle
from handful_training.export.bundle import export_reconfigured, export_untrained
from handful_training.fitting.starting_weights import BASE
from handful_training.recipes.config import load_config

MODELS = ("default", "fast", "accurate", "detail", "sca", "caml")
UNCORRECTED = ("--set=critic.guard=", "--set=critic.temperature=1")
"""These act only outside training. The run leaves them out, so that changing them needs a new export and no new run."""


def training_sets(work: Path) -> Path:
    for name in names_of("train"):
        build(name, work)
    return work / "train"


def trained(name: str, work: Path, *options: str | Path) -> Path:
    if not (bundle := work / "trained" / name).exists():
        handful_train("fit", name, *options, "--data", training_sets(work), "--out", work / "runs" / name)
        handful_train("export", work / "runs" / name, bundle)
    return bundle


def trained_base(work: Path) -> Path:
    for name in names_of("validation"):
        build(name, work)
    return trained(BASE, work, "--validation", work / "validation")


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--weights", metavar="BUNDLE", help="to start from, in place of training `base`")
    parser.add_argument("--sets", choices=["train", "validation", "wide", "test"], help="only build these, in WORK")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a served setting")
    options = parser.parse_args()

    if options.sets:
        for name in names_of(options.sets):
            build(name, options.work)
        return
    for model in options.model or MODELS:
        config, out = load_config(model, options.set), options.work / "bundles" / model
        if model == "detail":
            rotations = learned_rotations(config, training_sets(options.work))
            export_untrained(config, {"backbone.turns": rotations}, out, force=True)
            continue
        from_base = (*UNCORRECTED, "--init", options.weights or trained_base(options.work)) if config.init else ()
        export_reconfigured(read_bundle(trained(model, options.work, *from_base)), config, out, force=True)


if __name__ == "__main__":
    main()
