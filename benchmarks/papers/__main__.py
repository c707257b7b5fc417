"""The experiments of docs/papers.md: many short runs of the shipped configs, which share one GPU.

python -m benchmarks.papers pack frozen --data DOMAINS --packs PACKS
python -m benchmarks.papers run --packs PACKS --out RESULTS
python -m benchmarks.papers report RESULTS
"""

import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.papers.job import JobOptions, run_job
from benchmarks.papers.packs import write_pack
from benchmarks.papers.plan import EXPERIMENTS, Job, jobs
from handful.core import terminal
from handful.core.errors import ModelError
from handful_training.recipes.config import load_config

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
PathOption = Annotated[Path, typer.Option()]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="For every run.")]


@app.command()
def pack(experiment: str, data: PathOption, packs: PathOption, changes: Changes = None) -> None:
    """Decode or embed an experiment's images."""
    name, own_changes = Job(experiment, next(iter(EXPERIMENTS[experiment].runs)), seed=0).config
    packs.mkdir(parents=True, exist_ok=True)
    write_pack(load_config(name, [*own_changes, *(changes or [])]), data, packs / f"{EXPERIMENTS[experiment].pack}.npz")


@app.command()
def run(
    packs: PathOption,
    out: PathOption,
    only: Annotated[str, typer.Option(help="A pattern for EXPERIMENT.RUN.SEED.")] = "*",
    workers: int = 8,
    device: str = "auto",
    tasks: Annotated[int | None, typer.Option(help="Test on this many tasks of each set.")] = None,
    choosing: Annotated[bool, typer.Option(help="Score on the validation classes, to choose settings.")] = False,
    changes: Changes = None,
) -> None:
    """Train and test each run that has no result yet. Stopping loses only the runs in progress."""
    out.mkdir(parents=True, exist_ok=True)
    waiting = [job for job in jobs() if fnmatch(job.name, only) and not (out / f"{job.name}.npz").exists()]
    failed = []
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        options = JobOptions(packs, out, device, changes or [], tasks, "validation" if choosing else "test")
        futures = {job: pool.submit(run_job, job, options) for job in waiting}
        for job, future in futures.items():
            if error := future.exception():
                failed.append(job.name)
                traceback.print_exception(error)
    if failed:
        raise ModelError(f"these runs failed: {', '.join(failed)}")


@app.command()
def report(results: Path) -> None:
    """Print a table for each experiment."""
    from benchmarks.papers.report import tables  # Each worker imports this module, and needs no SciPy.

    print(*tables(results), sep="\n\n")


if __name__ == "__main__":
    terminal.run(app)
