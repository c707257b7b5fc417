"""The OpenAPI document, made from the classes that parse and answer. BentoML's own is invalid for lists of files."""

from collections import defaultdict
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from handful.wire.protocol import API_VERSION, Catalog, ErrorReply, Reply
from handful_serving.forms import AdaptForm, EmbedForm, PredictForm
from handful_serving.published.operations import OPERATIONS
from handful_serving.responses import STATUSES

SCHEMAS = "#/components/schemas/{model}"
KEY_IF_SET: list[dict[str, list[str]]] = [{}, {"apiKey": []}]
KEYS = "`HANDFUL_API_KEY`, or a key from `HANDFUL_KEYS`"
WITH_BODY = ("PUT", "POST")
NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "Up to 64 lower-case letters, digits, `.`, `_` and `-`. `clothes@2` names a version.",
    "schema": {"type": "string"},
}


def document() -> dict[str, Any]:
    kinds: list[type[BaseModel]] = [PredictForm, AdaptForm, EmbedForm, Reply, Catalog, ErrorReply]
    kinds += [each.form for each in OPERATIONS if each.method in WITH_BODY]
    kinds += [each.reply for each in OPERATIONS if each.reply]
    _, schemas = models_json_schema([(kind, "serialization") for kind in dict.fromkeys(kinds)], ref_template=SCHEMAS)
    labels = _response("One prediction for each target, in order.", Reply)
    classifier = _file("A classifier file.", "application/zip")
    features = _file("A features file.", "application/octet-stream")
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "handful",
            "version": str(API_VERSION),
            "description": "Label a pile of images from a few examples of each class. "
            "To try it on your own images, open [the playground](playground).",
        },
        "paths": {
            "/adapt_and_predict": _post("adapt_and_predict", "Label the targets from the support", PredictForm, labels),
            "/adapt": _post("adapt", "Adapt once, and get a classifier for later requests", AdaptForm, classifier),
            "/embed": _post("embed", "Get the images' features, for later requests", EmbedForm, features),
            **_published_paths(classifier),
            "/models": _get(
                "models",
                "List the models and the limits",
                {"200": _response("The default comes first.", Catalog), "401": _errors()["401"]},
                security=KEY_IF_SET,
            ),
            "/livez": _get("livez", "Check that the server runs", {"200": {"description": "It does."}}),
            "/readyz": _get(
                "readyz",
                "Check that the default model is loaded",
                {"200": {"description": "It is."}, "503": {"description": "Not yet."}},
            ),
            "/metrics": _get("metrics", "Read the metrics", {"200": {"description": "In Prometheus's text format."}}),
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer", "description": KEYS}},
        },
    }


def _published_paths(classifier_file: dict[str, Any]) -> dict[str, Any]:
    paths: dict[str, Any] = defaultdict(dict)
    for each in OPERATIONS:
        success = _response("Done.", each.reply) if each.reply else classifier_file
        operation = _post(each.name, each.summary, each.form, success)["post"]
        operation["parameters"] = [NAME] if "{name}" in each.path else []
        operation["description"] = f"It takes a key that may {'write' if each.writes else 'read'}."
        if each.method not in WITH_BODY:
            del operation["requestBody"]
            operation["parameters"] += [
                {"name": name, "in": "query", "description": field.description, "schema": {"type": "integer"}}
                for name, field in each.form.model_fields.items()
            ]
        paths[each.path][each.method.lower()] = operation
    return paths


def _get(name: str, summary: str, responses: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"get": {"operationId": name, "summary": summary, "responses": responses, **more}}


def _post(name: str, summary: str, form: type[BaseModel], success: dict[str, Any]) -> dict[str, Any]:
    content: dict[str, Any] = {"schema": _reference(form)}
    if "labels" in form.model_fields:
        content["encoding"] = {"labels": {"style": "form", "explode": True}}
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "requestBody": {"required": True, "content": {"multipart/form-data": content}},
            "responses": {"200": success, **_errors()},
            "security": KEY_IF_SET,
        }
    }


def _errors() -> dict[str, Any]:
    codes = defaultdict(list)
    for code, status in STATUSES.items():
        codes[str(status)].append(f"`{code}`")
    return {status: _response(" or ".join(names), ErrorReply) for status, names in codes.items()}


def _response(description: str, kind: type[BaseModel]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": _reference(kind)}}}


def _file(description: str, media_type: str) -> dict[str, Any]:
    return {"description": description, "content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}


def _reference(kind: type[BaseModel]) -> dict[str, str]:
    return {"$ref": SCHEMAS.format(model=kind.__name__)}
