"""All that programs may rely on, as one line for each fact. A later release may add lines, and must keep these.

python -m tests.promises.surface MODEL
"""

import inspect
import sys
import typing
from enum import EnumType

from pydantic import BaseModel
from typer.main import get_command

import handful
from handful.cli.app import app
from handful_serving import Handful
from handful_serving.openapi import document
from handful_serving.responses import STATUSES
from handful_serving.settings import ServerSettings
from handful_training.cli import app as training_app
from handful_training.recipes.config import Config
from handful_training.recipes.files import shipped_names
from tests import toy

INTERNAL = {
    "Model": {"pipeline"},
    "Result": {"row_errors", "sources"},
}
"""Members that the manual leaves out."""


def facts(model):
    """`model` is any loaded model, for the members that only an instance has."""
    found = [
        *python_facts(model),
        *command_facts("handful", get_command(app)),
        *command_facts("handful-train", get_command(training_app)),
        *http_facts(),
        *(f"HANDFUL_{name.upper()} is a setting" for name in ServerSettings.model_fields),
        *config_facts("config ", Config),
        *(f"config {name}.toml is shipped" for name in shipped_names()),
    ]
    return list(dict.fromkeys(found))


def python_facts(model):
    classifier = model.adapt(toy.support())
    result = classifier.predict(toy.targets()[0])
    instances = {"Model": model, "Classifier": classifier, "Result": result, "Prediction": result[0]}
    for name in handful.__all__:
        value = getattr(handful, name)
        if inspect.isfunction(value):
            yield from call_facts(name, value)
        elif issubclass(value, Exception):
            yield f"{name} has the code {value.code}"
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
        else:
            yield from call_facts(name, value) if name not in instances else ()
            yield from member_facts(name, value, instances.get(name, value))


def member_facts(name, kind, instance):
    for member in sorted(set(dir(instance)) - set(dir(object)) - INTERNAL.get(name, set())):
        if inspect.isfunction(method := getattr(kind, member, None)) and not member.startswith("_"):
            yield from call_facts(f"{name}.{member}", method)
        if not member.startswith("_") or (inspect.isfunction(method) and member.endswith("__")):
            yield f"{name} has {member}"


def call_facts(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each.name for each in parameters if each.default is each.empty and "VAR" not in each.kind.name]
    yield f"{name}() needs {', '.join(needed) or 'nothing'}"
    if inspect.iscoroutinefunction(function):
        yield f"{name}() is awaited"
    for place, each in enumerate(parameters):
        default = "" if each.default is each.empty or callable(each.default) else f"={each.default!r}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name}() takes {each.name}{default}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name}() takes {each.name} in place {place}"


def command_facts(name, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each for each in command.params if each not in options]
    needed = [each.opts[0] for each in options if each.required]
    yield f"{name} needs {sum(each.required for each in arguments)} arguments {' '.join(needed)}".strip()
    for place, each in enumerate(arguments):
        yield f"{name} takes {'many' if each.nargs == -1 else 'one'} in place {place}"
    for each in options:
        for flag in [*each.opts, *each.secondary_opts]:
            yield f"{name} takes {flag}{'' if each.is_flag else ' VALUE'}{', repeated' if each.multiple else ''}"
        if each.default is not None:
            yield f"{name} {each.opts[0]} is {each.default} unless given"
        kinds = choices(typing.get_type_hints(command.callback).get(each.name))
        for kind in [kind for kind in kinds if isinstance(kind, EnumType)]:
            yield from (f"{name} {each.opts[0]} may be {choice.value}" for choice in kind)
    for verb, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(f"{name} {verb}", subcommand)


def http_facts():
    for route in Handful.to_asgi().routes:
        yield from (f"{method} {route.path} is a route" for method in sorted(getattr(route, "methods", None) or ()))
    yield from (f"the error {code} has the status {status}" for code, status in STATUSES.items())
    for path, operations in (api := document())["paths"].items():
        for method, operation in operations.items():
            parts = {"takes": operation.get("requestBody", {}), "gives": operation["responses"].get("200", {})}
            for verb, part in parts.items():
                for content in part.get("content", {}).values():
                    yield from (f"{method.upper()} {path} {verb} {key}" for key in schema_keys(content, api))


def schema_keys(schema, api):
    if "$ref" in schema:
        schema = api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from (f"{name}.{key}" for key in schema_keys(inner, api))
    for inner in [schema.get("schema", {}), schema.get("items", {}), *schema.get("anyOf", [])]:
        yield from schema_keys(inner, api) if inner else ()


def config_facts(prefix, section):
    for name, field in section.model_fields.items():
        default = field.get_default(call_default_factory=True)
        is_plain = not field.is_required() and not isinstance(default, BaseModel)
        if name != "kind":
            yield f"{prefix}{name} is {default!r} unless given" if is_plain else f"{prefix}{name} is a key"
        for choice in choices(field.annotation):
            if inspect.isclass(choice) and issubclass(choice, BaseModel):
                kind = choice.model_fields.get("kind")
                yield from config_facts(f"{prefix}{name}{f'[{kind.default}]' if kind else ''}.", choice)
            elif isinstance(choice, str):
                yield f"{prefix}{name} may be {choice}"


def choices(annotation):
    """The members of unions and literals, at any depth."""
    inner = typing.get_args(annotation)
    return [choice for each in inner for choice in choices(each)] if inner else [annotation]


if __name__ == "__main__":
    print(*facts(handful.load(sys.argv[1], "cpu")), sep="\n")
