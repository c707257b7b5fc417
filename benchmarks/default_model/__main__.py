"""Build the shipped models: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [--model NAME]... [--weights BUNDLE] [--set KEY=VALUE]...

The bundles appear in WORK/bundles. Run it again to resume. `fast` and `accurate` start from the default's weights.
`--weights default-1` takes those from the first default, as the shipped models do.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.sets import build, names_of
from handful.bundle import open_bundle, read_bundle
from handful.settings import Settings
from handful_training.export.bundle import export_reconfigured, export_untrained
from handful_training.recipes.config import load_config

MODELS = ("default", "fast", "accurate", "detail")
UNCORRECTED = ("--set=critic.guard=", "--set=critic.temperature=1")
"""These act outside training, so changing them costs only a new export."""


def trained(model: str, work: Path, weights: str | None) -> Path:
    if model == "default" and weights:
        return open_bundle(weights, Settings.from_environment()).folder
    if (bundle := work / "trained" / model).exists():
        return bundle
    for name in names_of("train") + names_of("validation"):
        build(name, work)
    # The other two take a short run to its end, so embedding the validation sets would choose nothing.
    start = (
        ("--validation", work / "validation") if model == "default" else ("--init", trained("default", work, weights))
    )
    run = work / "runs" / model
    handful_train("fit", f"shipped-{model}", *UNCORRECTED, "--data", work / "train", *start, "--out", run)
    handful_train("export", run, bundle)
    return bundle


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--weights", metavar="BUNDLE", help="the default's, in place of training it")
    parser.add_argument("--sets", choices=["train", "validation", "test"], help="only build these, in WORK")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a served setting")
    options = parser.parse_args()

    if options.sets:
        for name in names_of(options.sets):
            build(name, options.work)
        return
    for model in options.model or MODELS:
        out = options.work / "bundles" / model
        if model == "detail":
            export_untrained(load_config(Path(__file__).with_name("detail.toml"), options.set), out, force=True)
        else:
            config = load_config(f"shipped-{model}", options.set)
            export_reconfigured(read_bundle(trained(model, options.work, options.weights)), config, out, force=True)


if __name__ == "__main__":
    main()
