"""`handful publish`, and the commands that manage what it has published."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from handful.cli.options import ClassesOption, class_words, say_classes
from handful.core.errors import TaskError, UnknownClassifierError
from handful.core.files import starts_with
from handful.core.intervals import describe
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful.core.wording import counted
from handful.inputs import Source, read_support
from handful.inputs.classifier_file import SIGNATURE
from handful.inputs.paths import as_path
from handful.render.text import aligned
from handful.result import Result

if TYPE_CHECKING:
    from handful.client import Client
    from handful.wire.published import Published, Version

LOCAL_SERVER = "http://127.0.0.1:3000"

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The classifier's name on the server.")]
UrlOption = Annotated[str, typer.Option("--server", metavar="URL", help="HANDFUL_API_KEY holds its key.")]


def publish(
    name: NameArgument,
    support: Annotated[
        str | None, typer.Argument(metavar="SUPPORT", help="The examples, as for `handful predict`, or a classifier.")
    ] = None,
    pile: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Unlabelled images like those that will come, to learn from.")
    ] = None,
    classes: ClassesOption = None,
    server: UrlOption = LOCAL_SERVER,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="One of the server's models.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Keep the current version's examples, and add these.")] = False,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="EXAMPLE", help="Leave this example of the current version out.")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote/--no-promote", help="Make the new version current.")] = True,
    check: Annotated[bool, typer.Option("--check/--no-check", help="Cross-validate it.")] = True,
) -> None:
    """Keep a classifier on a server, and print the number of its new version.

    NAME or NAME@2 then serves as the support of `handful predict --server`.
    """
    if support is not None and classes:
        raise typer.BadParameter("give it in place of a SUPPORT", param_hint="--classes")
    given = class_words(classes) if classes else support
    if given is None and (add or not remove):
        raise typer.BadParameter("give the examples to publish, or --classes", param_hint="SUPPORT")
    if given is None and (pile or model):
        raise typer.BadParameter("it needs a SUPPORT", param_hint="--pile" if pile else "--model")
    if given is not None and remove and not add:
        raise typer.BadParameter("with a SUPPORT, it needs --add", param_hint="--remove")
    with _client(server) as client:
        earlier = client.classifier(name)
        if given is not None:
            say_classes(examples := read_support(given, Settings.from_environment(), pile=pile))
        with progress_bar(f"Publishing on {client.url}"):
            if given is None:
                version = earlier.remove(remove or [], promote=promote, check=check)
            elif add:
                version = earlier.add(examples, remove=remove or [], model=model, promote=promote, check=check)
            elif support and starts_with(as_path(support), SIGNATURE):  # Only the file names its model.
                version = client.publish(name, support, pile, model=model, promote=promote, check=check)
            else:
                version = client.publish(name, examples, model=model, promote=promote, check=check)
    report = version.report
    for example in report.doubtful_support:
        say(f"warning: support image {example} looks mislabelled: check it")
    say(f"Published {_told(report)}")
    if report.previous:
        say(f"{'It replaces' if report.current else 'Still current:'} {_told(report.previous)}")
    print(version)


def classifiers(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List this one's versions.")] = None,
    server: UrlOption = LOCAL_SERVER,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format", case_sensitive=False)] = "table",
) -> None:
    """List a server's published classifiers, or the versions of one."""
    found: Sequence[Published | Version]
    with _client(server) as client:
        if name is None:
            rows = _classifier_rows(found := client.classifiers())
        else:
            rows = _version_rows(found := client.versions(name))
    if output_format == "json":
        print(json.dumps([each.model_dump(mode="json") for each in found]))
    else:
        print(*aligned(list(rows)), sep="\n")
    for each in found:
        if each.error:
            say(f"warning: {each.error}")


def promote(
    name: NameArgument,
    version: Annotated[int | None, typer.Argument(metavar="VERSION", help="Or write NAME@VERSION.")] = None,
    server: UrlOption = LOCAL_SERVER,
) -> None:
    """Make a version the current one. An older one is a rollback."""
    with _client(server) as client:
        wanted = client.classifier(name, version)
        if wanted.version is None:
            raise typer.BadParameter("give the version to promote", param_hint="VERSION")
        client.promote(wanted.name, wanted.version)
    say(f"{wanted.name}@{wanted.version} is current")


def unpublish(name: NameArgument, server: UrlOption = LOCAL_SERVER) -> None:
    """Delete a classifier and its examples from a server, for good. NAME@2 deletes only that version."""
    with _client(server) as client:
        client.unpublish(name)
    say(f"Removed {name}")


def is_published(support: str, server: str | None) -> bool:
    """Whether a command's SUPPORT names a classifier on the server. A path that exists is always a path."""
    if server and not os.path.lexists(support):
        from handful.wire.published import Reference

        with suppress(TaskError):
            return bool(Reference.parse(support))
    return False


def ask_published(name: str, targets: list[Source], server: str, model: str | None, transductive: bool) -> Result:
    if model:
        raise typer.BadParameter("a published classifier has its own", param_hint="--model")
    with _client(server) as client, progress_bar(f"Asking {client.url}"):
        try:
            result = client.classifier(name).predict(targets, transductive=transductive, on_error="skip")
        except UnknownClassifierError as error:
            raise UnknownClassifierError(f"the support {name} does not exist here, and {error}") from error
    say(f"Answered by {result.classifier}@{result.classifier_version}")
    return result


def _client(server: str) -> "Client":
    from handful.client import Client

    return Client(server)


def _told(version: "Version") -> str:
    if version.error:
        return f"{version.classifier}@{version.version}, which is damaged"
    size = f"{counted(version.examples, 'example')} of {counted(len(version.classes), 'class')}"
    score = f"cross-validated accuracy {describe(version.accuracy)}" if version.accuracy else "accuracy not measured"
    return f"{version.classifier}@{version.version} ({size}, model {version.model}): {score}"


def _classifier_rows(found: list["Published"]) -> Iterator[list[object]]:
    yield ["name", "current", "versions"]
    for each in found:
        yield [each.name, each.current or "-", len(each.versions)]


def _version_rows(found: list["Version"]) -> Iterator[list[object]]:
    yield ["version", "published (UTC)", "by", "model", "classes", "examples", "accuracy", ""]
    for each in found:
        when = f"{each.created:%Y-%m-%d %H:%M}" if each.created else "-"
        score = f"{each.accuracy['value']:.1%}" if each.accuracy else "-"
        facts = [each.published_by or "-", each.model or "-", len(each.classes), each.examples, score]
        yield [each.version, when, *facts, "current" if each.current else ""]
