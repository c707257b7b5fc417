"""`python -m handful_training.distilling`."""

from pathlib import Path
from typing import Annotated

import typer
from safetensors.torch import save

from handful.core import terminal
from handful.core.errors import OutputError, SettingsError
from handful.core.files import write_whole
from handful_training.distilling.distil import distilled
from handful_training.distilling.lessons import sample_classes
from handful_training.recipes.config import load_config

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def distil(
    config: Annotated[str, typer.Argument(help="One with a trunk.merging, such as default.")],
    data: Annotated[Path, typer.Argument(help="A folder of sets, each of class folders.")],
    out: Annotated[Path, typer.Argument(help="A new file, to replace the one in trunks/mergings.")],
    updates: Annotated[int, typer.Option(min=1)] = 900,
) -> None:
    """Learn the weights of a config's merging, at its size."""
    loaded = load_config(config)
    if not (merging := getattr(loaded.trunk, "merging", None)):
        raise SettingsError(f"the trunk of {config} merges no tokens: set trunk.merging")
    if out.exists():
        raise OutputError(f"{out} exists: choose a new file")
    write_whole(out, save(distilled(merging, loaded.data.size, sample_classes(data), updates)))


if __name__ == "__main__":
    terminal.run(app)
