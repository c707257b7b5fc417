"""Options that several commands share."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.core.settings import Settings
from handful.core.terminal import say
from handful.core.wording import counted, some
from handful.inputs import Support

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


def say_classes(support: Support) -> None:
    """So that a wrong class or count is seen before the wait. What was left out has had its warning."""
    say(f"Read {counted(len(support.sources), 'example')} of {tallied(support.labels, 'class')}")


def tallied(groups: Iterable[object], noun: str) -> str:
    counts = [f"{group} ({count:,})" for group, count in Counter(groups).items()]
    return f"{counted(len(counts), noun)}: {some(counts, CLASSES_SHOWN)}"


def load_model(name: str | None, device: str, cache: bool, settings: Settings) -> "Pipeline":
    from handful.pipeline.pipeline import Pipeline

    return Pipeline(open_bundle(name or DEFAULT_MODEL, settings), settings, device=device, disk_cache=cache)
