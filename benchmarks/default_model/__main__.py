"""Build the shipped models: download the sets, derive more, train and export.

    python -m benchmarks.default_model WORK [--model NAME]... [--weights BUNDLE] [--set KEY=VALUE]...

The bundles appear in WORK/bundles. Run it again to resume. It trains `default-1`, and carries its weights over to
`default`, `fast` and `accurate`. `--weights default-1` takes the released ones, as the shipped models do.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.default_model.sets import build, names_of
from benchmarks.default_model.turns import learned_turns
from handful.bundle import open_bundle, read_bundle
from handful.bundle.first_release import FIRST_DEFAULT
from handful.settings import Settings
from handful_training.export.bundle import export_reconfigured, export_untrained
from handful_training.recipes.config import load_config

MODELS = ("default", "fast", "accurate", "detail", "sca", "caml")
UNCORRECTED = ("--set=critic.guard=", "--set=critic.temperature=1")
"""These act outside training, so changing them costs only a new export."""


def training_sets(work: Path) -> Path:
    for name in names_of("train"):
        build(name, work)
    return work / "train"


def trained(name: str, work: Path, config: str, *options: str | Path) -> Path:
    if not (bundle := work / "trained" / name).exists():
        handful_train("fit", config, *options, "--data", training_sets(work), "--out", work / "runs" / name)
        handful_train("export", work / "runs" / name, bundle)
    return bundle


def first_weights(work: Path, given: str | None) -> Path:
    """What the default design starts from. They take a short run to its end, so they need no validation sets."""
    if given:
        return open_bundle(given, Settings.from_environment()).folder
    for name in names_of("validation"):
        build(name, work)
    return trained(FIRST_DEFAULT, work, "default", "--validation", work / "validation")


def handful_train(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "handful_training", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the bundles")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--weights", metavar="BUNDLE", help="to start from, in place of training default-1")
    parser.add_argument("--sets", choices=["train", "validation", "wide", "test"], help="only build these, in WORK")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a served setting")
    options = parser.parse_args()

    if options.sets:
        for name in names_of(options.sets):
            build(name, options.work)
        return
    for model in options.model or MODELS:
        out = options.work / "bundles" / model
        if model == "detail":
            detail = load_config(Path(__file__).with_name("detail.toml"), options.set)
            export_untrained(
                detail, {"backbone.turns": learned_turns(detail, training_sets(options.work))}, out, force=True
            )
        elif model in ("sca", "caml"):
            bundle = read_bundle(trained(model, options.work, f"{model}-dinov2"))
            export_reconfigured(bundle, load_config(f"{model}-dinov2", options.set), out, force=True)
        else:
            config, start = f"shipped-{model}", first_weights(options.work, options.weights)
            bundle = read_bundle(trained(model, options.work, config, *UNCORRECTED, "--init", start))
            export_reconfigured(bundle, load_config(config, options.set), out, force=True)


if __name__ == "__main__":
    main()
