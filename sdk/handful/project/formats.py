"""The export formats. Each is written from the same rows, and says whether a person or the model gave a label."""

import io
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

from PIL import Image

from handful.core.errors import ImageError
from handful.core.settings import Settings
from handful.core.wording import some
from handful.images.decoder import picture
from handful.inputs import Label, Source
from handful.inputs.folder_names import UNKNOWN_FOLDER, UNSURE_FOLDER
from handful.inputs.layouts.exported_folders import MANIFEST_FILE
from handful.inputs.layouts.row_check import RowCheck, picture_key
from handful.render.sorting import Places
from handful.render.spreadsheet import csv_text, excel_mark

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
# The formats that other tools open, by Pillow's names, with their endings.
PORTABLE = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
}

Files: TypeAlias = dict[Path, Source]
"""What to write at each place of a folder."""


@dataclass(frozen=True)
class ExportRow:
    name: str
    label: Label | None
    """None stands for "none of these"."""
    source: Literal["person", "model"]
    confidence: float | None
    """The probability of the model's answer. A person's label has none."""
    unknown: float | None = None


@dataclass(frozen=True)
class Labelled:
    rows: Sequence[ExportRow]
    classes: Sequence[Label]
    files: dict[str, Source]
    """By name: those that are there and can be read."""
    digests: dict[str, bytes | None]
    folder: Path
    model: str
    settings: Settings

    def with_files(self) -> list[tuple[ExportRow, Source]]:
        if lacking := [row.name for row in self.rows if row.name not in self.files]:
            logger.warning("left out these labelled files, which are missing or unreadable: %s", some(lacking))
        return [(row, self.files[row.name]) for row in self.rows if row.name in self.files]

    def check(self, row: ExportRow) -> str:
        digest = self.digests[row.name]
        return str(RowCheck(digest and picture_key(digest), row.label, row.source == "model"))

    def origin(self, row: ExportRow) -> dict[str, str]:
        return {"name": row.name, "source": row.source, "check": self.check(row)}


def as_csv(labelled: Labelled) -> bytes:
    return _table([vars(row) | {"check": labelled.check(row)} for row in labelled.rows])


def as_label_studio(labelled: Labelled) -> bytes:
    """A person's label is an annotation, and the model's a prediction. Label Studio serves only below its root."""
    tasks = []
    for row, _ in labelled.with_files():
        choice = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [str(row.label)]}}
        answer: dict[str, Any] = {"result": [] if row.label is None else [choice]}
        data = {"image": f"/data/local-files/?d={quote(f'{labelled.folder.name}/{row.name}')}", **labelled.origin(row)}
        if row.source == "person":
            tasks.append({"data": data, "annotations": [answer]})
        else:
            prediction = {"model_version": labelled.model, "score": row.confidence, **answer}
            tasks.append({"data": data, "predictions": [prediction]})
    return json.dumps(tasks, indent=1).encode()


def as_folders(labelled: Labelled) -> Files:
    places = Places()
    for reserved in (MANIFEST_FILE, UNSURE_FOLDER):
        places.claim(Path(), reserved, owner=object())
    homes: dict[Label | None, Path] = {None: places.claim(Path(), UNKNOWN_FOLDER, owner=object())}
    homes |= {label: places.claim(Path(), str(label), owner=label) for label in labelled.classes}
    files, records = {}, []
    for row, source in labelled.with_files():
        files[place := places.claim_path(homes[row.label], row.name, owner=source)] = source
        records.append(vars(row) | {"copy": place.as_posix(), "check": labelled.check(row)})
    return files | {Path(MANIFEST_FILE): Source(MANIFEST_FILE, _table(records, "copy"))}


def as_imagefolder(labelled: Labelled) -> Files:
    is_mixed = len({type(label) for label in labelled.classes}) > 1  # A column has one type.
    files, lines = {}, []
    for row, place, source in _portable_copies(labelled, Path("train")):
        files[place] = source
        label = str(row.label) if is_mixed and row.label is not None else row.label
        record = {"file_name": place.name, **vars(row), "label": label, "check": labelled.check(row)}
        lines.append(json.dumps(record) + "\n")
    return files | {Path("train/metadata.jsonl"): Source("metadata.jsonl", "".join(lines).encode())}


def as_fiftyone(labelled: Labelled) -> Files:
    """Its FiftyOneImageClassificationDataset. An image without a label has no attributes, hence the key `handful`."""
    files, labels, origins = {}, {}, {}
    for row, place, source in _portable_copies(labelled, Path("data")):
        files[place], origins[place.stem] = source, labelled.origin(row)
        label = {"label": str(row.label), "confidence": row.confidence, "attributes": origins[place.stem]}
        labels[place.stem] = None if row.label is None else label
    content = {"classes": [str(label) for label in labelled.classes], "labels": labels, "handful": origins}
    return files | {Path("labels.json"): Source("labels.json", json.dumps(content, indent=1).encode())}


FILE_WRITERS: dict[str, Callable[[Labelled], bytes]] = {"csv": as_csv, "label-studio": as_label_studio}
FOLDER_WRITERS = {"folders": as_folders, "imagefolder": as_imagefolder, "fiftyone": as_fiftyone}


def _portable_copies(labelled: Labelled, folder: Path) -> Iterator[tuple[ExportRow, Path, Source]]:
    """Side by side, since `datasets` takes a folder called test for a split, and each with a plain stem of its own."""
    places = Places()
    for row, source in labelled.with_files():
        name = PurePosixPath(row.name)
        stem = places.claim(Path(), re.sub(r"[^\w-]", "_", name.stem[:50]), owner=source)
        if endings := _portable_endings(source):
            yield row, folder / f"{stem}{name.suffix if name.suffix.lower() in endings else endings[0]}", source
        else:
            yield row, folder / f"{stem}.png", Source(source.name, partial(_as_png, source, labelled.settings))


def _portable_endings(source: Source) -> tuple[str, ...]:
    with suppress(ImageError), source.blamed(), source.open() as file, Image.open(file, formats=[*PORTABLE]) as image:
        if image.format == "TIFF":  # Pillow opens many that it cannot decode.
            image.load()
        return PORTABLE.get(str(image.format), PORTABLE["JPEG"])  # A JPEG with a second picture is called MPO.
    return ()


def _as_png(source: Source, settings: Settings) -> io.BytesIO:
    picture(source, settings).save(file := io.BytesIO(), "PNG", compress_level=1)
    return io.BytesIO(file.getvalue())


def _table(records: Sequence[dict[str, object]], *more_columns: str) -> bytes:
    text = csv_text(records) or ",".join([*(field.name for field in fields(ExportRow)), *more_columns, "check"]) + "\n"
    return (excel_mark([text]) + text).encode()
