"""`python -m handful_training.distilling`."""

from pathlib import Path
from typing import Annotated

import typer
from safetensors.torch import save

from handful.core import terminal
from handful.core.errors import OutputError
from handful.core.files import write_whole
from handful_training.distilling.distil import distilled
from handful_training.distilling.lessons import sample_classes

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def distil(
    data: Annotated[Path, typer.Argument(help="A folder of sets, each of class folders.")],
    out: Annotated[Path, typer.Argument(help="A new file, to replace trunks/merging.safetensors.")],
    size: Annotated[int, typer.Option(min=56, help="Of the images, in pixels.")] = 196,
    updates: Annotated[int, typer.Option(min=1)] = 900,
) -> None:
    """Learn the weights with which DINOv2-S merges tokens."""
    if out.exists():
        raise OutputError(f"{out} exists: choose a new file")
    write_whole(out, save(distilled(size, sample_classes(data), updates)))


if __name__ == "__main__":
    terminal.run(app)
