"""`handful export`."""

from pathlib import Path
from typing import Annotated

import typer

from handful.cli.options import (
    CacheOption,
    ClassesOption,
    ModelOption,
    SupportArgument,
    class_words,
    load_model,
    model_for,
    say_classes,
)
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful.core.wording import counted
from handful.inputs import read_support


def export(
    support: SupportArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    pile: Annotated[
        Path | None, typer.Option(help="Unlabelled images like those that will come, to learn from.")
    ] = None,
    classes: ClassesOption = None,
    model: ModelOption = None,
    cache: CacheOption = True,
) -> None:
    """Write one ONNX file, from pixels to probabilities, that runs without handful."""
    from handful.pipeline.export import export_onnx

    settings = Settings.from_environment()
    examples = read_support(class_words(classes) if classes else support, settings, pile=pile)
    local = load_model(model_for(examples, model), "cpu", cache, settings)  # The file holds the CPU's trunk.
    say_classes(examples)
    with progress_bar("Exporting") as progress:
        adaptation, (height, width) = export_onnx(local, examples, out, progress)
    for name in adaptation.doubtful_support:
        say(f"warning: support image {name} looks mislabelled: check it")
    ways = counted(len(examples.real_classes), "class")
    say(f"Wrote {out}: from uint8 pixels (n, {height}, {width}, 3) to the probabilities of {ways}")
