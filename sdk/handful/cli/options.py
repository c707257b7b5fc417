"""Options that several commands share."""

import csv
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.bundle.words import WORDS_MODEL
from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.terminal import say
from handful.core.wording import counted, some
from handful.inputs import Support, Text
from handful.inputs.text import named_classes

if TYPE_CHECKING:
    from handful.pipeline.pipeline import Pipeline

CLASSES_SHOWN = 30


SupportArgument = Annotated[
    str,
    typer.Argument(
        metavar="SUPPORT",
        help="The examples: a data set as a folder or ZIP, a table of image,label, features, or a classifier.",
    ),
]
ClassesOption = Annotated[
    list[str] | None,
    typer.Option("--classes", metavar="NAME,NAME", help="Start from the classes' names, in place of a SUPPORT."),
]
FormatOption = Annotated[Literal["table", "json", "csv"], typer.Option("--format", case_sensitive=False)]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="A name from `handful models`, or a bundle's folder.")
]
ServerOption = Annotated[
    str | None, typer.Option("--server", metavar="URL", help="Ask this server. HANDFUL_API_KEY holds its key.")
]
DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], typer.Option("--device", help="Where a local model runs.")]
CacheOption = Annotated[
    bool, typer.Option("--cache/--no-cache", help="Keep image features on disk, so that a second run is quick.")
]
TransductiveOption = Annotated[
    bool,
    typer.Option("--transductive/--no-transductive", help="Learn from the targets too, or label each one on its own."),
]


def class_words(lists: Iterable[str]) -> dict[str, Text]:
    """Those of `--classes`. A name with a comma goes in double quotes."""
    try:
        rows = [next(csv.reader([" ".join(each.splitlines())], skipinitialspace=True)) or [""] for each in lists]
    except csv.Error as error:
        raise TaskError(f"--classes cannot be read ({error}): give a few words for each class") from error
    return named_classes(name for row in rows for name in row)


def model_for(support: Support, asked: str | None) -> str | None:
    return asked or (WORDS_MODEL if support.has_words else None)


def say_classes(support: Support) -> None:
    """So that a wrong class or count is seen before the wait. What was left out has had its warning."""
    say(f"Read {counted(len(support.sources), 'example')} of {tallied(support.labels, 'class')}")


def tallied(groups: Iterable[object], noun: str) -> str:
    counts = [f"{group} ({count:,})" for group, count in Counter(groups).items()]
    return f"{counted(len(counts), noun)}: {some(counts, CLASSES_SHOWN)}"


def load_model(name: str | None, device: str, cache: bool, settings: Settings) -> "Pipeline":
    from handful.pipeline.pipeline import Pipeline

    return Pipeline(open_bundle(name or DEFAULT_MODEL, settings), settings, device=device, disk_cache=cache)
