"""`handful embed`."""

from pathlib import Path
from typing import Annotated

import typer

from handful.cli.options import CacheOption, DeviceOption, ModelOption, load_model, tallied
from handful.core.settings import Settings
from handful.core.terminal import FAILED, progress_bar, say
from handful.core.wording import counted
from handful.features.file import save_rows
from handful.inputs.readers import read_target_paths


def embed(
    images: Annotated[list[str], typer.Argument(metavar="IMAGES", help="Images, folders, ZIPs or earlier features.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write, such as photos.features.")],
    model: ModelOption = None,
    device: DeviceOption = "auto",
    cache: CacheOption = True,
) -> None:
    """Write images' features to a file, which works wherever those images do as targets.

    An image that cannot be read is left out and listed, and the exit status is then 1.
    """
    settings = Settings.from_environment()
    sources = read_target_paths(images, settings)
    local = load_model(model, device, cache, settings).suited_to(sources)
    folders = [source.name.partition("/")[0] for source in sources if "/" in source.name]
    inside = f", {len(folders):,} of them in {tallied(folders, 'folder')}" if folders else ""
    say(f"Read {counted(len(sources), 'image')}{inside}")
    record, errors = local.embedder_record(), dict[str, str]()
    with progress_bar("Embedding") as progress:
        save_rows(out, record, local.named_rows(sources, errors, progress), errors)
    for error in errors.values():
        say(f"skipped: {error}")
    say(f"Wrote the features of {counted(len(sources) - len(errors), 'image')} to {out} (embedder {record.name})")
    if errors:
        raise typer.Exit(FAILED)
