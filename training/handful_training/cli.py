"""The `handful-train` command. Each command imports what it needs, so that `--help` does not wait for torch."""

import json
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from handful.core import terminal
from handful.core.terminal import say
from handful.render.text import aligned
from handful_training.data.episodes import TARGETS, TASKS, WAYS, Mix
from handful_training.evaluation.request import Baseline, EvaluationRequest

app = typer.Typer(
    help="Specialise, meta-train, export and evaluate handful's models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


DataOption = Annotated[Path, typer.Option(metavar="DIR", help="A folder of class folders, or a folder of such sets.")]
DeviceOption = Annotated[Device, typer.Option(case_sensitive=False, help="auto takes a GPU if there is one.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace a bundle that is there.")]
PluginOption = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", metavar="NAME", help="Import a run's parts from this module, file or entry point; may repeat."
    ),
]


@app.command()
def specialise(
    archive: Annotated[
        Path, typer.Argument(help="Labelled images: class folders, or anything else that is a support.")
    ],
    bundle: Annotated[Path, typer.Argument(help="The folder to write. A run that stopped there is resumed.")],
    minutes: Annotated[float, typer.Option(min=0, max=1440, help="The time to take, in all.")] = 10,
    device: DeviceOption = Device.AUTO,
    force: ForceOption = False,
) -> None:
    """Teach the default model a domain, and say whether that paid."""
    started = time.monotonic()  # Loading torch counts too.
    from handful_training.specialising.specialise import specialise

    print(specialise(archive, bundle, minutes=minutes, device=device, force=force, started=started))
    say(f"wrote {bundle}: use it as --model, in HANDFUL_MODEL or with handful.load")


@app.command()
def fit(
    config: Annotated[str, typer.Argument(help="A TOML file, or a name that `handful-train configs` lists.")],
    data: DataOption,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. A run that is there is resumed.")],
    validation: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Validate on these sets, not on a share of the data's classes.")
    ] = None,
    init: Annotated[
        str | None, typer.Option(metavar="BUNDLE", help="Start from this model's weights, or from `base`.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the config.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Stop at a checkpoint after this long.")] = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Meta-train a model, or resume its run."""
    from handful_training.fitting.fit import fit
    from handful_training.recipes.config import load_config

    loaded = load_config(config, overrides or [])
    fit(loaded, data, out, validation=validation, init=init, device=device, minutes=minutes)


@app.command()
def export(
    run: Annotated[str, typer.Argument(help="A run's folder. With --self-contained, also a bundle or its name.")],
    bundle: Annotated[Path, typer.Argument(help="The folder to write. Its name is the model's.")],
    self_contained: Annotated[
        bool, typer.Option("--self-contained", help="Put the trunk's weights inside, for hosts that are offline.")
    ] = False,
    force: ForceOption = False,
    plugins: PluginOption = None,
) -> None:
    """Write a run's model as a bundle, checked against PyTorch."""
    from handful.bundle import open_bundle
    from handful.core.settings import Settings
    from handful_training.export.bundle import export_copy, export_run
    from handful_training.runs.run import Run, is_run

    _load_plugins(plugins)
    if self_contained and not is_run(Path(run)):
        written = export_copy(open_bundle(run, Settings.from_environment()), bundle, self_contained=True, force=force)
    else:
        written = export_run(Run.open(Path(run)), bundle, self_contained=self_contained, force=force)
    megabytes = sum((bundle / name).stat().st_size for name in written.manifest.files) / 1e6
    difference = written.manifest.scores["export_difference"]
    say(f"wrote {bundle} ({megabytes:.1f} MB), which matches PyTorch within {difference:.1e}")


@app.command()
def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Runs, bundles or the names of bundles.")],
    data: DataOption,
    ways: Annotated[int | None, typer.Option(min=2, help=f"Classes in a task. [default: {WAYS}]")] = None,
    shots: Annotated[
        list[int] | None, typer.Option(min=1, help="Examples a class; may repeat. [default: 1, 5]")
    ] = None,
    mix: Annotated[
        list[Mix] | None, typer.Option(case_sensitive=False, help="The targets' spread; may repeat. [default: all]")
    ] = None,
    targets: Annotated[int | None, typer.Option(min=1, help=f"Targets in a task. [default: {TARGETS}]")] = None,
    tasks: Annotated[int, typer.Option(min=2, help="Tasks for each row of the table.")] = TASKS,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    only: Annotated[list[str] | None, typer.Option(metavar="SET", help="Score only this set; may repeat.")] = None,
    piles: Annotated[
        bool, typer.Option("--piles", help="Score seven kinds of real pile by macro-F1, and not tidy tasks.")
    ] = False,
    baseline: Annotated[
        list[Baseline] | None, typer.Option(case_sensitive=False, help="Compare with this; may repeat. [default: all]")
    ] = None,
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw each model's task encodings, gates and critic steps here.")
    ] = None,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.TABLE,
    device: DeviceOption = Device.AUTO,
    plugins: PluginOption = None,
) -> None:
    """Compare models and baselines on the same tasks, of classes that none has trained on.

    A model that is tied to one task shape makes that shape the default.
    """
    from handful_training.evaluation import measure

    _load_plugins(plugins)
    baselines = baseline or tuple(Baseline)
    request = EvaluationRequest(ways, shots or (), mix or (), targets, tasks, seed, only or (), baselines, piles)
    report = measure.evaluate(models, data, request, device, pictures)
    print(json.dumps(report.to_json(), indent=1) if format is Format.JSON else report)


@app.command()
def configs() -> None:
    """List the shipped configs."""
    from handful_training.recipes.files import shipped_names, shipped_table

    rows = [(name, shipped_table(name).get("description", "")) for name in shipped_names()]
    print(*aligned(rows), sep="\n")


def _load_plugins(names: list[str] | None) -> None:
    from handful_training.parts.plugins import load_plugin

    for name in names or ():
        load_plugin(name)


def main() -> None:
    try:
        terminal.run(app)
    except ModuleNotFoundError as error:
        say(f"error: training needs {error.name}: pip install 'handful[train]'")
        sys.exit(terminal.FAILED)
