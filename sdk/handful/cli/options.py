"""Options that several commands share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.settings import Settings

if TYPE_CHECKING:
    from handful.runtime import Model


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


SupportArgument = Annotated[
    str,
    typer.Argument(
        metavar="SUPPORT",
        help="The examples: class folders, their ZIP or their features, a CSV of image,label, or a classifier.",
    ),
]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="A name from `handful models`, or a bundle's folder.")
]
ServerOption = Annotated[
    str | None, typer.Option("--server", metavar="URL", help="Ask this server. HANDFUL_API_KEY holds its key.")
]
DeviceOption = Annotated[Device, typer.Option("--device", help="Where a local model runs.")]
CacheOption = Annotated[
    bool, typer.Option("--cache/--no-cache", help="Keep image features on disk, so that a second run is quick.")
]
TransductiveOption = Annotated[
    bool,
    typer.Option("--transductive/--no-transductive", help="Learn from the targets too, or label each one on its own."),
]


def load_model(name: str | None, device: str, cache: bool, settings: Settings) -> "Model":
    from handful.runtime import Model

    return Model(open_bundle(name or DEFAULT_MODEL, settings), settings, device=str(device), disk_cache=cache)
