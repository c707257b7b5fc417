"""`handful models`."""

import typer

from handful.bundle import find_bundles, read_bundle
from handful.bundle.manifest import Accepts
from handful.cli.options import ServerOption
from handful.core.errors import ModelError
from handful.core.settings import Settings
from handful.core.terminal import FAILED, say
from handful.render.text import aligned

HEADER = ["name", "id", "tasks", "description"]


def models(server: ServerOption = None) -> None:
    """List the models: those shipped, and those in HANDFUL_MODELS."""
    rows = [HEADER]
    faults = []
    if server:
        from handful.client import Client

        with Client(server) as client:
            rows += [[each.name, each.model_id, _tasks(each.accepts), each.description] for each in client.models()]
    else:
        for name, folder in find_bundles(Settings.from_environment()).items():
            try:
                bundle = read_bundle(folder)
                bundle.verify()
            except ModelError as error:
                faults.append(error)
            else:
                rows.append([name, bundle.model_id, _tasks(bundle.manifest.accepts), bundle.manifest.description])
    print(*aligned(rows), sep="\n", flush=True)
    for fault in faults:
        say(f"error: {fault}")
    if faults:
        raise typer.Exit(FAILED)


def _tasks(accepts: Accepts) -> str:
    limits = [f"{count}-{unit}" for count, unit in ((accepts.ways, "way"), (accepts.shots, "shot")) if count]
    return " ".join(limits) or "any"
