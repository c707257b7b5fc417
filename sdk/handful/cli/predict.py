"""`handful predict`."""

import json
import os
import stat
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import typer

from handful.cli.options import (
    CacheOption,
    ClassesOption,
    DeviceOption,
    ModelOption,
    ServerOption,
    TransductiveOption,
    class_words,
    load_model,
    model_for,
    say_classes,
)
from handful.cli.publish import ask_published, is_published
from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.terminal import FAILED, progress_bar, say
from handful.inputs import read_support
from handful.inputs.readers import read_target_paths
from handful.predictions import UNLIKE_ABOVE
from handful.render import sorting
from handful.render.advice import warn_of_weak_words
from handful.render.maps import write_maps
from handful.render.review import Review, mark_for_review
from handful.render.spreadsheet import csv_text, excel_mark
from handful.render.text import aligned, counted, table_rows, tally
from handful.result import Result

Format: TypeAlias = Literal["table", "json", "csv"]


def _probability(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter(f"{value:g} is not a probability: give a number from 0 to 1, such as 0.8")
    return value


def predict(
    support: Annotated[
        str,
        typer.Argument(
            metavar="SUPPORT",
            help="The examples: a data set as a folder or ZIP, a table of image,label, features, or a classifier. With"
            " --server, also a published NAME or NAME@2. With --classes, leave it out.",
        ),
    ],
    target: Annotated[list[str], typer.Argument(metavar="TARGET", help="Images, folders, ZIPs or features.")],
    classes: ClassesOption = None,
    model: ModelOption = None,
    server: ServerOption = None,
    device: DeviceOption = "auto",
    transductive: TransductiveOption = True,
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="json is the server's reply.")
    ] = "table",
    min_confidence: Annotated[
        float | None, typer.Option(metavar="P", callback=_probability, help="Mark less confident rows as unsure.")
    ] = None,
    max_unknown: Annotated[
        float | None,
        typer.Option(metavar="P", callback=_probability, help="Mark rows more likely than this to be of no class."),
    ] = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy the targets into a new folder, by label.")
    ] = None,
    link: Annotated[bool, typer.Option("--link", help="With --sort-into: make symbolic links, not copies.")] = False,
    maps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --model detail: draw heat maps, in a new folder.")
    ] = None,
    cache: CacheOption = True,
) -> None:
    """Label images from a few examples of each class, or from the classes' names.

    With one class, such as good parts, the column unknown says how unlike the examples each target is.

    A target that cannot be read is skipped and listed, and the exit status is then 1.
    """
    if link and sort_into is None:
        raise typer.BadParameter("it needs --sort-into", param_hint="--link")
    if maps and sort_into and maps.resolve() == sort_into.resolve():
        raise typer.BadParameter("give it another folder than --sort-into", param_hint="--maps")
    if server and device != "auto":
        raise typer.BadParameter("the server chooses its own", param_hint="--device")
    settings, examples = Settings.from_environment(), None
    if classes or not is_published(support, server):
        examples = read_support(class_words(classes) if classes else support, settings)
        model = model_for(examples, model)
    targets, inputs = read_target_paths(target, settings), [Path(path) for path in (support, *target) if path]
    if sort_into is not None:
        sorting.check_targets(targets, "sort", "--sort-into")
        sorting.check_destination(sort_into, inputs)
    if maps is not None:
        sorting.check_targets(targets, "draw on", "--maps")
        sorting.check_destination(maps, inputs)

    if server:
        from handful.client import Client

        if examples is None:
            result = ask_published(support, targets, server, model, transductive)
        else:
            say_classes(examples)
            with Client(server) as client, progress_bar(f"Asking {server}"):
                result = client.adapt_and_predict(
                    examples, targets, model=model, transductive=transductive, on_error="skip"
                )
        result, place = replace(result, sources=targets), server
        if maps is not None and result.maps is None and not all(result.row_errors):
            raise _no_maps(result.model)
    else:
        assert examples
        local = load_model(model, device, cache, settings)
        if maps is not None and not local.bundle.manifest.outputs.maps:
            raise _no_maps(local.name)
        say_classes(examples)
        with progress_bar("Labelling") as progress:
            result = local.run(examples, targets, transductive=transductive, on_error="skip", progress=progress)
        place = local.device
        warn_of_weak_words(result, examples.classes_without_images)

    if sort_into is not None and max_unknown is None and result.has_one_class:
        max_unknown = UNLIKE_ABOVE
    marks = mark_for_review(result, min_confidence, max_unknown)
    is_cut_off = False
    try:
        _print(result, output_format, None if min_confidence is None and max_unknown is None else marks)
    except BrokenPipeError:  # A reader that stops early, as `head` does, cancels neither the sorting nor the warnings.
        is_cut_off = True
    if sort_into is not None:
        with progress_bar("Sorting") as progress:
            sorting.sort_into(sort_into, result, marks, link=link, progress=progress)
    if maps is not None and result.maps is not None:
        with progress_bar("Drawing") as progress:
            write_maps(maps, result, settings, progress)
    _report(result, marks, place, sort_into)
    if result.errors or is_cut_off:
        raise typer.Exit(FAILED)


def _no_maps(model: str) -> TaskError:
    return TaskError(f"the model {model} makes no heat maps: add --model detail, or leave out --maps")


def _print(result: Result, output_format: Format, marks: list[Review | None] | None) -> None:
    """With `marks`, each format gains a column called review."""
    if output_format == "table":
        rows = table_rows(result, result[:])
        if marks:
            rows = [[*row, mark or ""] for row, mark in zip(rows, ["review", *marks], strict=True)]
        print(*aligned(rows), sep="\n")
    elif output_format == "csv":
        table = csv_text(_with_marks(result.to_records(), marks))
        sys.stdout.write(excel_mark([table]) + table if _starts_a_file() else table)
    else:
        from handful.wire.protocol import to_reply

        reply = to_reply(result)
        print(json.dumps(reply | {"predictions": _with_marks(reply["predictions"], marks)}))
    sys.stdout.flush()


def _starts_a_file() -> bool:
    """A program at the end of a pipe would take Excel's mark for text. PowerShell's `>` is a pipe too, though."""
    try:
        output = os.fstat(sys.stdout.fileno())
    except OSError:
        return False
    is_redirected_on_windows = os.name == "nt" and not sys.stdout.isatty()
    return not output.st_size and (stat.S_ISREG(output.st_mode) or is_redirected_on_windows)


def _with_marks(records: list[dict], marks: list[Review | None] | None) -> list[dict]:
    return [record | {"review": mark} for record, mark in zip(records, marks, strict=True)] if marks else records


def _report(result: Result, marks: list[Review | None], place: str, sorted_into: Path | None) -> None:
    for error in filter(None, result.row_errors):
        say(f"skipped: {error}")
    for name in result.doubtful_support:
        say(f"warning: support image {name} looks mislabelled: check it")
    say(f"{tally(result)} (model {result.model} on {place})")
    if any(marks):
        say("To review: " + ", ".join(f"{marks.count(mark):,} {mark}" for mark in Review if mark in marks))
    if sorted_into is not None:
        say(f"Sorted {counted(result.row_errors.count(None), 'image')} into {sorted_into}")
