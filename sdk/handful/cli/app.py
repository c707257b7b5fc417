from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import handful
from handful.cli.batch import batch
from handful.cli.check import check
from handful.cli.embed import embed
from handful.cli.export import export
from handful.cli.models import models
from handful.cli.predict import predict
from handful.cli.publish import classifiers, promote, publish, unpublish
from handful.cli.search import search

PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}


class _Commands(TyperGroup):
    """Ours, and those of the entry points `handful.commands`, which are looked for only when they are needed."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*sorted(_entry_points().names), *super().list_commands(ctx)]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if (command := super().get_command(ctx, cmd_name)) or cmd_name not in (found := _entry_points()).names:
            return command
        alone = typer.Typer(**PLAIN)
        alone.command(cmd_name)(found[cmd_name].load())
        return typer.main.get_command(alone)


class _TakesClasses(TyperCommand):
    """`--classes` stands in place of the first argument, SUPPORT."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = args[: args.index("--")] if "--" in args else args
        has_classes = any(each.partition("=")[0] == "--classes" for each in options)
        return super().parse_args(ctx, ["", *args] if has_classes else args)


def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="handful.commands")


app = typer.Typer(cls=_Commands, no_args_is_help=True, **PLAIN)
for command in (predict, search, batch, check, embed, export, models, publish, classifiers, promote, unpublish):
    app.command(cls=_TakesClasses if command in (predict, export) else None)(command)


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
