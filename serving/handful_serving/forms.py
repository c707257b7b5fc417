"""The fields of the requests.

BentoML's own parser would fetch a text value in a file field as a URL, so the gate parses requests in its place.
"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_origin

from bentoml import IODescriptor
from pydantic import Field, InstanceOf, RootModel, ValidationError, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import from_json
from starlette.requests import Request

from handful.core.errors import TaskError
from handful.predictions import OnError
from handful.wire.protocol import TEXT_PREFIX
from handful.wire.spool import Upload
from handful_serving.uploads import Fields

FILE_SCHEMAS = (
    WithJsonSchema({"type": "file", "format": "binary"}, mode="validation"),  # For BentoML's client.
    WithJsonSchema({"type": "string", "format": "binary"}, mode="serialization"),  # For OpenAPI.
)
File = Annotated[InstanceOf[Upload], *FILE_SCHEMAS]
FileOrWords = Annotated[InstanceOf[Upload] | str, *FILE_SCHEMAS]
FILE_FIELDS = ("support", "target", "classifier", "pile")

ModelName = Annotated[str, Field(description="A name from `/models`.")]
ModelId = Annotated[str, Field(description="Refuse with `model_changed` unless the model has this id.")]
Fingerprint = Annotated[str, Field(description="Refuse with `model_changed` unless the model has this embedder.")]


class Form(IODescriptor):
    BODY_FIELD: ClassVar[str | None] = None
    """Under `/classifiers`, the field whose one file may be the request's whole body."""

    @classmethod
    async def from_http_request(cls, request: Request, serde: object) -> Self:
        form: Self = request.state.form
        return form

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        if unknown := [name for name in fields if name not in cls.model_fields]:
            advice = f"use {', '.join(cls.model_fields)}" if cls.model_fields else "it takes none"
            raise TaskError(f"this request has no field called {unknown[0]!r:.80}: {advice}")
        values: dict[str, Any] = {}
        for name, given in fields.items():
            filled = given if name == "labels" else [value for value in given if not _is_blank(value)]
            _check_kind(name, filled)
            if get_origin(cls.model_fields[name].annotation) is list:
                values[name] = filled
            elif len(filled) > 1:
                raise TaskError(f"{name} is given {len(filled)} times: send it once")
            elif filled:
                values[name] = _unwrapped(filled[0], str)
        if len(values.get("labels", [])) == 1:
            values["labels"] = _as_list(_unwrapped(values["labels"][0], list))
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise TaskError(f"{fault['loc'][0]} cannot be {fault['input']!r:.80}: {fault['msg'].lower()}") from error


class AdaptForm(Form):
    support: list[FileOrWords] = Field(
        default_factory=list,
        description="The examples: images, or ZIPs or features files of one class each."
        " Or one ZIP of class folders, or its features, and no `labels`."
        " With a model that reads words, also text such as `text:a straw hat`.",
    )
    labels: list[str] = Field(default_factory=list, description="The class of each `support` file, in the same order.")
    classifier: File | SkipJsonSchema[None] = Field(
        default_factory=lambda: None, description="A file from `/adapt`, in place of `support` and `labels`."
    )
    pile: list[File] = Field(default_factory=list, description="Unlabelled images to learn from, given as `target` is.")
    model: ModelName = ""
    model_id: ModelId = ""
    embedder: Fingerprint = ""


class PredictForm(AdaptForm):
    target: list[File] = Field(default_factory=list, description="The images to label, ZIPs of them or features files.")
    transductive: bool = Field(True, description="Learn from the targets too. If false, each is labelled on its own.")
    on_error: OnError = Field("raise", description="With `skip`, a bad target gets an `error` and the rest go on.")


class EmbedForm(Form):
    target: list[File] = Field(default_factory=list, description="The images to embed, ZIPs of them or features files.")
    on_error: OnError = Field("raise", description="With `skip`, a bad image is left out, and named in the file.")
    model: ModelName = ""
    model_id: ModelId = ""
    embedder: Fingerprint = ""


class ClassifierFile(RootModel[Path]):
    """What `/adapt` returns, as BentoML's client is told of it."""


class FeaturesFile(RootModel[Path]):
    """What `/embed` returns."""


def _is_blank(value: str | Upload) -> bool:
    """What an HTML form sends for a field that was left empty."""
    return not (value.name or value.size) if isinstance(value, Upload) else not value


def _check_kind(name: str, values: list[str | Upload]) -> None:
    texts = [value for value in values if isinstance(value, str)]
    if name in FILE_FIELDS and not all(name == "support" and text.startswith(TEXT_PREFIX) for text in texts):
        words = f", or words after {TEXT_PREFIX!r}" if name == "support" else ""
        raise TaskError(
            f"{name} must be an uploaded file, as in curl -F {name}=@FILE{words}: the server opens no path and fetches"
            " no URL"
        )
    if name not in FILE_FIELDS and len(texts) < len(values):
        raise TaskError(f"{name} must be text, not a file")


def _unwrapped(value: str | Upload, kind: type) -> Any:
    """BentoML's client writes text fields as JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(parsed := from_json(value), kind):
                return parsed
    return value


def _as_list(labels: str | list[object]) -> list[object]:
    if isinstance(labels, list):
        return [str(label) if isinstance(label, int) else label for label in labels]
    return [labels] if labels else []
