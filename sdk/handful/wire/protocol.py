"""The wire format, shared by the server, the client and JSON output. Labels are text in it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, Field, StrictBool, StrictInt, StrictStr

from handful.bundle.manifest import Accepts, Outputs, Preprocessing
from handful.core import errors
from handful.core.errors import HandfulError, LimitError, ServerError, UnknownModelError
from handful.inputs import Label
from handful.result import Result
from handful.wire.published import DamagedError, ForbiddenError

API_VERSION = 2
MAP_DECIMALS = 5
TEXT_PREFIX = "text:"
"""It marks a value of `support` as words. Any other text there may be a path, which is refused."""
REQUEST_ID_HEADER = "X-Request-ID"
# Browsers and curl escape these characters of a file name, and no others.
NAME_ESCAPES = {'"': "%22", "\r": "%0D", "\n": "%0A"}


class ModelChangedError(ServerError):
    """The request was prepared for a model that the server no longer has. The client prepares it again."""

    code = "model_changed"


ERROR_CLASSES: dict[str, type[HandfulError]] = {
    kind.code: kind
    for kind in (*vars(errors).values(), ModelChangedError, ForbiddenError, DamagedError)
    if isinstance(kind, type) and issubclass(kind, HandfulError)
}


class Row(BaseModel):
    """One target. If it was skipped, `error` says why and the rest is null."""

    name: str
    label: str | None = None
    confidence: float | None = None
    probabilities: list[float] | None = Field(default=None, description="In the order of `classes`.")
    unknown: float | None = Field(default=None, description='The probability of "none of these".')
    label_before_critic: str | None = None
    nearest: list[str] | None = Field(default=None, description="The names of the examples that weigh most.")
    error: str | None = None


class MappedRow(Row):
    """From a model with heat maps."""

    map: list[list[float]] = Field(description="A grid over the whole frame, row by row. Above 1 is suspect.")


class Reply(BaseModel):
    model: str
    model_id: str
    classes: list[str]
    doubtful_support: list[str] = Field(description="The names of support images that look mislabelled.")
    predictions: list[MappedRow | Row]


class PublishedReply(Reply):
    """A key that may only read gets no example's name: `doubtful_support` is empty, and `nearest` is null."""

    classifier: str
    classifier_version: int
    class_values: list[StrictStr | StrictInt | StrictBool] | None = Field(
        description="`classes` as they were published, if any was not text."
    )


class Fault(BaseModel):
    code: str
    message: str
    request_id: str | None = None


class ErrorReply(BaseModel):
    error: Fault


class ServedModel(BaseModel):
    name: str
    model_id: str
    method: str
    description: str
    preprocessing: Preprocessing
    long_frames: bool = Field(False, description="Whether a long image keeps more of its length than a square would.")
    accepts: Accepts
    outputs: Outputs
    device: str | None = Field(description="Null until the model's first use loads it.")
    embedder: str | None = Field(description="Names the features that it computes, once it is loaded.")
    download_bytes: int = Field(0, description="What the server would still have to download to load it.")
    words: bool = Field(False, description="Whether an example may be words.")
    words_download_bytes: int = Field(0, description="What the first word would download beside that.")
    embed_images: int | None = Field(None, description="How many images' features fit in a reply from `/embed`.")


class Limits(BaseModel):
    """What one request may hold. The client checks them too, before it does any work."""

    images: int
    body_bytes: int

    def check_images(self, count: int) -> None:
        if count > self.images:
            raise LimitError(
                f"the request has more than {self.images:,} images, the server's limit (HANDFUL_MAX_IMAGES):"
                " send fewer at a time"
            )

    def check_body(self, size: int) -> None:
        if size > self.body_bytes:
            raise LimitError(
                f"the request is larger than {self.body_bytes >> 20:,} MiB, the server's limit (HANDFUL_MAX_BODY_MIB):"
                " send fewer or smaller images"
            )


class Catalog(BaseModel):
    default: str = Field(description="The model of a request that names none.")
    models: list[ServedModel]
    limits: Limits
    api_version: int = API_VERSION

    def served(self, name: str | None) -> ServedModel:
        if (model := self.find(name)) is None:
            raise unknown_model(name, [model.name for model in self.models])
        return model

    def find(self, name: str | None) -> ServedModel | None:
        return next((model for model in self.models if model.name == (name or self.default)), None)


def unknown_model(name: object, names: Sequence[str]) -> UnknownModelError:
    return UnknownModelError(f"the server has no model called {name!r}: choose from {', '.join(names)}")


def unescape_name(name: str) -> str:
    return re.sub("|".join(NAME_ESCAPES.values()), lambda escape: unquote(escape[0]), name)


def support_names(names: Sequence[str], labels: Sequence[object]) -> list[str]:
    """curl sends both `cat/1.jpg` and `dog/1.jpg` as `1.jpg`, so a name that repeats gets its label back."""
    uses = Counter(names)
    return [f"{label}/{name}" if uses[name] > 1 else name for name, label in zip(names, labels, strict=True)]


def to_reply(result: Result) -> dict[str, Any]:
    return _without_rows(result).model_dump(exclude={"predictions"}) | {
        "predictions": [row.model_dump() for row in _rows(result)]
    }


def reply_json(result: Result) -> Iterator[str]:
    """The same reply as text, a row at a time: as Python objects, a large one would take gigabytes."""
    yield _without_rows(result).model_dump_json(exclude={"predictions"}).removesuffix("}") + ',"predictions":['
    for number, row in enumerate(_rows(result)):
        yield ("," if number else "") + row.model_dump_json()
    yield "]}"


def _without_rows(result: Result) -> Reply:
    reply = Reply(
        model=result.model,
        model_id=result.model_id,
        classes=[str(label) for label in result.classes],
        doubtful_support=result.doubtful_support,
        predictions=[],
    )
    if result.classifier is None or result.classifier_version is None:
        return reply
    return PublishedReply(
        **vars(reply),
        classifier=result.classifier,
        classifier_version=result.classifier_version,
        class_values=None if all(isinstance(label, str) for label in result.classes) else result.classes,
    )


def _rows(result: Result) -> Iterator[Row]:
    for number, prediction in enumerate(result):
        labels = {"label": str(prediction.label), "label_before_critic": str(prediction.label_before_critic)}
        fields: dict[str, Any] = vars(prediction) | labels | {"nearest": prediction.nearest or None}
        if prediction.error:
            yield Row(name=prediction.name, error=prediction.error)
        elif result.maps is None:
            yield Row(**fields)
        else:
            yield MappedRow(**fields, map=result.maps[number].astype(float).round(MAP_DECIMALS).tolist())


def _maps_of(rows: Sequence[Row]) -> np.ndarray | None:
    maps = {number: row.map for number, row in enumerate(rows) if isinstance(row, MappedRow)}
    if not maps:
        return None
    skipped = np.full(np.shape(maps[min(maps)]), np.nan)
    return np.array([maps.get(number, skipped) for number in range(len(rows))], np.float32)


def from_reply(fields: dict[str, Any]) -> Result:
    reply = (PublishedReply if "classifier" in fields else Reply).model_validate(fields)
    rows = reply.predictions
    skipped = [np.nan] * len(reply.classes)
    has_unknown = any(row.unknown is not None for row in rows)
    result = Result(
        model=reply.model,
        model_id=reply.model_id,
        classes=list(reply.classes),
        names=[row.name for row in rows],
        probabilities=np.array([row.probabilities or skipped for row in rows]),
        unknown=np.array([row.unknown for row in rows], float) if has_unknown else None,
        labels_before_critic=[row.label_before_critic for row in rows],
        doubtful_support=reply.doubtful_support,
        nearest=[row.nearest or [] for row in rows],
        maps=_maps_of(rows),
        row_errors=[row.error for row in rows],
    )
    if not isinstance(reply, PublishedReply):
        return result
    return replace(
        with_classes(result, reply.class_values or result.classes),
        classifier=reply.classifier,
        classifier_version=reply.classifier_version,
    )


def with_classes(result: Result, classes: Sequence[Label]) -> Result:
    """From labels as text to the values that they stand for."""
    own = dict(zip(result.classes, classes, strict=True))
    before = [None if label is None else own[label] for label in result.labels_before_critic]
    return replace(result, classes=list(classes), labels_before_critic=before)


def to_error(error: HandfulError, request_id: str | None = None) -> dict[str, Any]:
    fault = Fault(code=error.code, message=str(error), request_id=request_id)
    return ErrorReply(error=fault).model_dump(exclude_none=True)


def from_error(fields: dict[str, Any]) -> HandfulError:
    """The error that `to_error` wrote. A code from a later release becomes a ServerError."""
    fault = ErrorReply.model_validate(fields).error
    error = ERROR_CLASSES.get(fault.code, ServerError)(fault.message)
    if fault.request_id:
        error.add_note(f"The server's log knows this request as {fault.request_id}.")
    return error
