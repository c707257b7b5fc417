"""`handful search`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from handful.bundle.words import WORDS_MODEL
from handful.cli.options import CacheOption, DeviceOption, FormatOption, ModelOption, load_model
from handful.core.settings import Settings
from handful.core.terminal import FAILED, progress_bar, say
from handful.core.wording import counted
from handful.inputs import Text
from handful.inputs.readers import read_target_paths
from handful.render.spreadsheet import csv_text
from handful.render.text import aligned


def search(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[WORDS] PHOTOS...", help="What to look for, and then images, folders, ZIPs or features."
        ),
    ],
    like: Annotated[
        list[Path] | None, typer.Option(metavar="IMAGE", help="Look for images like this one, in place of WORDS.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    output_format: FormatOption = "table",
    cache: CacheOption = True,
) -> None:
    """List the images that are most like some words, or like other images.

    Words use the model accurate. An image that cannot be read is skipped and listed, and the exit status is then 1.
    """
    from handful.pipeline.search import search_sources

    if not like and len(arguments) < 2:
        raise typer.BadParameter('give words and photos, as in "a red coat" photos/, or --like IMAGE and photos')
    settings = Settings.from_environment()
    query = read_target_paths(list(map(str, like)), settings) if like else Text(arguments[0])
    photos, errors = read_target_paths(arguments if like else arguments[1:], settings), dict[str, str]()
    local = load_model(model or (None if like else WORDS_MODEL), device, cache, settings)
    with progress_bar("Searching") as progress:
        found = search_sources(local, query, photos, count, errors, progress)

    records = [{"name": name, "score": score} for name, score in found]
    if output_format == "table":
        print(*aligned([("name", "score"), *((name, f"{score:.3f}") for name, score in found)]), sep="\n")
    elif output_format == "json":
        print(json.dumps(records))
    elif records:
        sys.stdout.write(csv_text(records))
    sys.stdout.flush()
    for error in errors.values():
        say(f"skipped: {error}")
    say(f"The best {len(found):,} of {counted(len(photos) - len(errors), 'image')} (model {local.name})")
    if errors:
        raise typer.Exit(FAILED)
