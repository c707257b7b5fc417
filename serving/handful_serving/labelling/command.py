"""`handful label`. `handful --help` imports this module, so it imports little."""

import os
import threading
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handful.bundle.words import WORDS_MODEL
from handful.cli.options import ModelOption, class_words
from handful.core.errors import TaskError
from handful.core.terminal import progress_bar, say
from handful.core.wording import counted
from handful.inputs.paths import as_path, exists

if TYPE_CHECKING:
    from socket import socket

    from handful.project import Project

AUTHOR = "command line"
PROGRESS_SECONDS = 0.5


class Format(StrEnum):
    CSV = "csv"
    FOLDERS = "folders"
    IMAGEFOLDER = "imagefolder"
    FIFTYONE = "fiftyone"
    LABEL_STUDIO = "label-studio"
    CLASSIFIER = "classifier"


FORMAT_OF_SUFFIX = {".csv": Format.CSV, ".json": Format.LABEL_STUDIO, ".handful": Format.CLASSIFIER, "": Format.FOLDERS}


def label(
    photos: Annotated[str, typer.Argument(metavar="PHOTOS", help="The folder to label. It is never changed.")],
    project: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the labels are kept. The default is PHOTOS.project.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,NAME", help="Start from the classes' names, with the model accurate."),
    ] = None,
    model: ModelOption = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, typer.Option("--browser/--no-browser", help="Open the page in your browser.")] = True,
    imported: Annotated[
        str | None,
        typer.Option("--import", metavar="PATH", help="First take in labels: folders, a table or an export."),
    ] = None,
    export: Annotated[
        str | None, typer.Option(metavar="OUT", help="Write the labels there and stop, without a page.")
    ] = None,
    format: Annotated[Format | None, typer.Option(help="Of the export. The default goes by OUT's ending.")] = None,
    person_only: Annotated[bool, typer.Option("--person-only", help="Leave the model's labels out of it.")] = False,
) -> None:
    """Label a folder from nothing, on a page in your browser. The same command resumes."""
    from handful.project import Project
    from handful_serving.labelling.server import listen

    folder, images = _folders(as_path(photos), project)
    names = list(class_words(classes or []))
    model = model or (WORDS_MODEL if names else None)
    if export is None:
        if format or person_only:
            raise typer.BadParameter("--format and --person-only go with --export")
        with listen(port) as listener, Project(folder, images, model, background=True) as opened:
            _begin(opened, imported, names)
            _serve(opened, listener, browser)
        return

    out = as_path(export)
    if not (format := format or FORMAT_OF_SUFFIX.get(out.suffix.lower())):
        raise typer.BadParameter(f"the ending of {out} names no format: add --format")
    if not (imported or names) and not folder.exists():
        raise TaskError(f"there is no project at {folder}: label some images first, or pass --project")
    with Project(folder, images, model, background=True) as opened:
        _begin(opened, imported, names)
        if not person_only:
            _show_embedding(opened)
        opened.export(out, format, person_only=person_only)
    say(f"Exported to {out}")


def _folders(photos: Path, project: str | None) -> tuple[Path, Path | None]:
    """The project's and the images'. A project that is given in place of the images knows where they are."""
    from handful.project.checked_database import DECISIONS_FILE

    if project:
        return as_path(project), photos
    if exists(photos / DECISIONS_FILE):
        return photos, None
    real = photos.resolve()
    beside = real.parent / f"{real.name}.project"
    if exists(photos) and not exists(beside) and not os.access(real.parent, os.W_OK):
        raise TaskError(f"the project cannot be kept at {beside}, which is read-only: name a folder with --project")
    return beside, photos


def _serve(project: "Project", listener: "socket", browser: bool) -> None:
    from handful_serving.labelling.server import PageServer

    server = PageServer(project, listener)
    count = len(project.names)
    opening = f"Labelling {counted(count, 'image')}" if count else f"Waiting for images: {project.images} has none"
    say(f"{opening}. Each step is saved in {project.folder}. Ctrl-C stops.")
    print(server.url, flush=True)
    if browser:
        _open_in_browser(server.url)
    with suppress(KeyboardInterrupt):
        server.run([listener])


def _begin(project: "Project", imported: str | None, names: list[str]) -> None:
    from handful_serving.labelling.actions import describe_by_name

    if imported is not None:
        say(project.import_labels(imported, author=AUTHOR).summary)
    describe_by_name(project, names, AUTHOR)


def _show_embedding(project: "Project") -> None:
    with progress_bar("Reading images") as progress:
        while (status := project.status()).embedding:
            progress(status.embedded, status.total)
            time.sleep(PROGRESS_SECONDS)


def _open_in_browser(url: str) -> None:
    import webbrowser

    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
