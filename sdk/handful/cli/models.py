"""`handful models`."""

import typer

from handful.bundle import find_bundles, read_bundle
from handful.bundle.catalog import FOR_USE, SHIPPED
from handful.bundle.manifest import Accepts
from handful.cli.options import ServerOption
from handful.core.errors import ModelError
from handful.core.settings import Settings
from handful.core.terminal import FAILED, say
from handful.render.text import aligned

HEADER = ["name", "id", "tasks", "description"]


def models(server: ServerOption = None) -> None:
    """List the models: those for use, then those in HANDFUL_MODELS, then those for research."""
    rows = [HEADER]
    faults = []
    if server:
        from handful.client import Client

        with Client(server) as client:
            rows += [_row(each.name, each.model_id, each.accepts, each.description) for each in client.models()]
    else:
        for name, folder in find_bundles(Settings.from_environment()).items():
            try:
                bundle = read_bundle(folder)
                bundle.verify()
            except ModelError as error:
                faults.append(error)
            else:
                rows.append(_row(name, bundle.model_id, bundle.manifest.accepts, bundle.manifest.description))
    print(*aligned(rows), sep="\n", flush=True)
    for fault in faults:
        say(f"error: {fault}")
    if faults:
        raise typer.Exit(FAILED)


def _row(name: str, model_id: str, accepts: Accepts, description: str) -> list[str]:
    limits = [f"{count}-{unit}" for count, unit in ((accepts.ways, "way"), (accepts.shots, "shot")) if count]
    is_for_research = name not in FOR_USE and (SHIPPED / name).is_dir()
    return [name, model_id, " ".join(limits) or "any", "For research: " * is_for_research + description]
