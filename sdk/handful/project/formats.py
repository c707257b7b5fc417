"""The export formats. Each is written from the same rows, and says whether a person or the model gave a label."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote

from handful.files import write_whole
from handful.inputs import Label, Source
from handful.inputs.folder_names import UNKNOWN_FOLDER, UNSURE_FOLDER
from handful.inputs.formats import IMAGE_SUFFIXES
from handful.render.sorting import Places, put
from handful.render.spreadsheet import csv_text, excel_mark
from handful.wording import some

logger = logging.getLogger(__name__)

FORMATS = {
    "csv": ".csv",
    "folders": "",
    "imagefolder": "",
    "fiftyone": "",
    "label-studio": ".json",
    "classifier": ".handful",
}
"""The usual ending of each format's file. One without an ending is a folder."""
MANIFEST_FILE = "handful-labels.csv"


@dataclass(frozen=True)
class Row:
    name: str
    label: Label | None
    """None stands for "none of these"."""
    source: Literal["person", "model"]
    confidence: float | None
    """The model's. A person's label has none."""
    unknown: float | None = None


@dataclass(frozen=True)
class Labelled:
    rows: Sequence[Row]
    classes: Sequence[Label]
    files: dict[str, Source]
    """By name: those that are there and can be read."""
    model: str

    def with_files(self) -> list[tuple[Row, Source]]:
        if lacking := [row.name for row in self.rows if row.name not in self.files]:
            logger.warning("left out these labelled files, which are missing or unreadable: %s", some(lacking))
        return [(row, self.files[row.name]) for row in self.rows if row.name in self.files]


def as_csv(labelled: Labelled) -> bytes:
    return _table([vars(row) for row in labelled.rows])


def as_label_studio(labelled: Labelled) -> bytes:
    """A person's label is an annotation, and the model's a prediction."""
    tasks = []
    for row, _ in labelled.with_files():
        choice = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [str(row.label)]}}
        data = {"image": f"/data/local-files/?d={quote(row.name)}", "name": row.name, "source": row.source}
        if row.source == "person":
            tasks.append({"data": data, "annotations": [{"result": [] if row.label is None else [choice]}]})
        else:
            prediction = {"model_version": labelled.model, "score": row.confidence, "result": [choice]}
            tasks.append({"data": data, "predictions": [prediction]})
    return json.dumps(tasks, indent=1).encode()


def write_folders(labelled: Labelled, folder: Path) -> None:
    places = Places()
    for reserved in (MANIFEST_FILE, UNSURE_FOLDER):
        places.claim(Path(), reserved, owner=object())
    homes: dict[Label | None, Path] = {None: places.claim(Path(), UNKNOWN_FOLDER, owner=object())}
    homes |= {label: places.claim(Path(), str(label), owner=label) for label in labelled.classes}
    records = []
    for row, source in labelled.with_files():
        place = homes[row.label]
        *parents, name = row.name.split("/")
        for parent in parents:
            place = places.claim(place, parent, owner=parent)
        place = places.claim(place, name, owner=source)
        put(source, folder / place, link=False)
        records.append(vars(row) | {"copy": place.as_posix()})
    write_whole(folder / MANIFEST_FILE, _table(records))


def write_imagefolder(labelled: Labelled, folder: Path) -> None:
    # A column has one type.
    as_text = len({type(label) for label in labelled.classes}) > 1
    lines = [
        json.dumps({"file_name": copy.name, **vars(row), "label": _text(row.label) if as_text else row.label}) + "\n"
        for row, copy in _flat_copies(labelled, folder / "train")
    ]
    write_whole(folder / "train" / "metadata.jsonl", "".join(lines).encode())


def write_fiftyone(labelled: Labelled, folder: Path) -> None:
    """The layout that FiftyOne calls FiftyOneImageClassificationDataset."""
    labels = {
        copy.stem: None
        if row.label is None
        else {
            "label": str(row.label),
            "confidence": row.confidence,
            "attributes": {"source": row.source, "name": row.name},
        }
        for row, copy in _flat_copies(labelled, folder / "data")
    }
    content = {"classes": [str(label) for label in labelled.classes], "labels": labels}
    write_whole(folder / "labels.json", json.dumps(content, indent=1).encode())


FILE_WRITERS: dict[str, Callable[[Labelled], bytes]] = {"csv": as_csv, "label-studio": as_label_studio}
FOLDER_WRITERS = {"folders": write_folders, "imagefolder": write_imagefolder, "fiftyone": write_fiftyone}


def _flat_copies(labelled: Labelled, folder: Path) -> Iterator[tuple[Row, Path]]:
    """Side by side, since `datasets` takes a folder called test for a split, and each with a stem of its own."""
    places = Places()
    for row, source in labelled.with_files():
        name = PurePosixPath(row.name)
        stem = places.claim(Path(), name.stem[:50].replace(".", "_"), owner=source)
        suffix = name.suffix if name.suffix.lower() in IMAGE_SUFFIXES else ".jpg"  # Readers go by content.
        copy = folder / f"{stem}{suffix}"
        put(source, copy, link=False)
        yield row, copy


def _table(records: Sequence[dict[str, object]]) -> bytes:
    text = csv_text(records) or ",".join(field.name for field in fields(Row)) + "\n"
    return (excel_mark([text]) + text).encode()


def _text(label: Label | None) -> str | None:
    return None if label is None else str(label)
