from typing import Annotated

import typer

import handful
from handful.cli.batch import batch
from handful.cli.check import check
from handful.cli.embed import embed
from handful.cli.export import export
from handful.cli.models import models
from handful.cli.predict import predict

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (predict, batch, check, embed, export, models):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"handful {handful.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Label a pile of images from a few examples of each class."""
