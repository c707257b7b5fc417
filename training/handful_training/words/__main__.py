"""`python -m handful_training.words`."""

from pathlib import Path
from typing import Annotated

import torch
import typer

from handful.core import terminal
from handful_training.words.build import build
from handful_training.words.data import Recipe

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def words(
    data: Annotated[Path, typer.Argument(help="The folder of the training sets that recipe.toml names.")],
    out: Annotated[Path, typer.Argument(help="A new folder, to replace the one in models/words.")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write the text tower's graph, and meta-train the network that weighs words."""
    torch.set_flush_denormal(True)  # Ruled-out entries underflow, which is slow.
    build(Recipe.read(), data, out, seed)


if __name__ == "__main__":
    terminal.run(app)
