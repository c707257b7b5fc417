"""`handful batch`."""

from pathlib import Path
from typing import Annotated

import typer

from handful.cli.options import CacheOption, DeviceOption, ModelOption, ServerOption, TransductiveOption
from handful.core.files import expand_home
from handful.core.settings import Settings
from handful.core.terminal import FAILED, Terminated, say


def batch(
    tasks: Annotated[
        Path,
        typer.Argument(metavar="TASKS", help="A folder of tasks, a .jsonl file or a CSV of task,role,image,label."),
    ],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A .jsonl file for a line a task, or a .csv file for a row a target.")
    ],
    model: ModelOption = None,
    server: ServerOption = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Score on this Ray cluster. `local` starts one here.")
    ] = None,
    device: DeviceOption = "auto",
    transductive: TransductiveOption = True,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Tasks at once. By default one a core or GPU, or 4 with --server."),
    ] = None,
    cache: CacheOption = True,
) -> None:
    """Score many tasks. Run the same command again to resume.

    A bad task becomes an error record and the rest go on. The exit status is then 1.
    """
    if server and (ray or device != "auto"):
        raise typer.BadParameter("the server does the scoring", param_hint="--ray" if ray else "--device")
    from handful.batch.job import update_output
    from handful.batch.scorer import Options

    options = Options(model, server, ray, device, transductive, workers, cache)
    settings = Settings.from_environment()
    try:
        summary = update_output(expand_home(tasks), expand_home(out), options, settings)
    except (KeyboardInterrupt, Terminated):
        say("Stopped. Finished tasks are saved: the same command resumes.")
        raise
    print(*summary.lines(), sep="\n")
    if not summary.is_complete:
        raise typer.Exit(FAILED)
