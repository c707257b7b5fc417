"""`handful check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from handful.cli.options import (
    CacheOption,
    DeviceOption,
    ModelOption,
    SupportArgument,
    load_model,
    model_for,
    say_classes,
)
from handful.core.errors import TaskError
from handful.core.intervals import describe
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful.inputs import read_support
from handful.render.text import aligned, counted

if TYPE_CHECKING:
    from handful.pipeline.check import Report

PAIRS_SHOWN = 10
IMAGES_SHOWN = 3
DETAIL_MODEL, POOR = "detail", 0.8
GENERAL_MODELS, LARGE_SUPPORT, GOOD = ("default", "fast", "accurate"), 200, 0.95


def check(
    support: SupportArgument,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    output_format: Annotated[
        Literal["table", "json"], typer.Option("--format", case_sensitive=False, help="json lists every mistake.")
    ] = "table",
    cache: CacheOption = True,
) -> None:
    """See how well your examples work, without a test set.

    Each image is held out and labelled from the others. The report gives the accuracy of each class, the classes that
    get confused and the images that look mislabelled.
    """
    from handful.pipeline.check import check_support

    settings = Settings.from_environment()
    examples = read_support(support, settings)
    local = load_model(model_for(examples, model), device, cache, settings)
    if examples.has_words:
        if len((examples := examples.without_words()).classes) < 2:
            raise TaskError("only images can be held out, and fewer than two classes have any: add example images")
        say("warning: the words are left out of the check")
    say_classes(examples)
    with progress_bar("Checking") as progress:
        report = check_support(local, examples, progress)
    print(json.dumps(asdict(report)) if output_format == "json" else "\n".join(_lines(report)))


def _advice(report: "Report") -> Iterator[str]:
    # By each class's own accuracy, since calling every part good is right for most of them.
    balanced = fmean(each.accuracy["correct"] / each.accuracy["total"] for each in report.classes if each.accuracy)
    if report.model != DETAIL_MODEL and balanced < POOR:
        yield f"If the classes differ in something small, such as a scratch, try --model {DETAIL_MODEL}."
    if report.model in GENERAL_MODELS and report.accuracy["total"] >= LARGE_SUPPORT and balanced < GOOD:
        yield "With this many examples, training on them may pay: try `handful-train specialise SUPPORT BUNDLE`."


def _lines(report: "Report") -> Iterator[str]:
    yield f"Held-out accuracy: {describe(report.accuracy)} on {counted(report.accuracy['total'], 'distinct image')}"
    yield ""
    rows: list[list[object]] = [["class", "images", "right", "accuracy"]]
    for each in report.classes:
        if score := each.accuracy:
            rows.append([each.label, each.images, f"{score['correct']}/{score['total']}", describe(score)])
        else:
            rows.append([each.label, each.images, "-", "needs a second, different image"])
    yield from aligned(rows)

    yield ""
    if report.confusions:
        rows = [["confused classes", "mistakes", "images"]]
        for pair in report.confusions[:PAIRS_SHOWN]:
            names = [image.name for image in pair.images[:IMAGES_SHOWN]] + ["..."] * (len(pair.images) > IMAGES_SHOWN)
            rows.append([" / ".join(pair.classes), len(pair.images), ", ".join(names)])
        yield from aligned(rows)
        if (more := len(report.confusions) - PAIRS_SHOWN) > 0:
            yield f"and {counted(more, 'more pair')}: --format json lists all"
    else:
        yield "No classes were confused."
    if advice := list(_advice(report)):
        yield from ("", *advice)

    if report.doubtful_support:
        yield ""
        doubts = [[image.name, image.label, image.taken_for or "-"] for image in report.doubtful_support]
        yield from aligned([["looks mislabelled", "label", "taken for"], *doubts])
