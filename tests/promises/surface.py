"""What programs may rely on, as one line for each fact. A later release may add lines, and must keep these.

python -m tests.promises.surface MODEL [--all]

Without `--all` it prints only what the manual of this checkout shows. It goes by words, so read that list before
you keep it, and take out each member that only shares its name with one that the manual has.
"""

import inspect
import sys
import typing
from enum import EnumType
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import handful
import handful.sklearn
from handful.bundle.catalog import SHIPPED
from handful.cli.app import app
from handful_serving import Handful
from handful_serving.openapi import document
from handful_serving.responses import STATUSES
from handful_serving.settings import ServerSettings
from handful_training.cli import app as training_app
from handful_training.recipes.config import Config
from handful_training.recipes.files import shipped_names
from tests import toy
from tests.promises.manual import Fact, Manual

ANY_PAGE = ""
PYTHON_PAGES = {
    "Model": "python features",
    "Client": "server python features",
    "AsyncClient": "server python features",
    "Features": "features",
    "FewShotClassifier": "features",
    "ImageEmbedder": "features",
    "Project": "projects",
    "run_batch": "batch",
}
HTTP_PAGES = "http-api server python formats"
CONFIG_PAGES = "training tutorial papers model gpu"
OPERATORS = {"__add__", "__array__", "__bytes__", "__getitem__", "__iter__", "__len__"}
OPERATORS |= {"__enter__", "__exit__", "__aenter__", "__aexit__"}
"""The manual shows these by their syntax."""


def facts(model):
    """`model` is any loaded model, for the members that only an instance has."""
    yield from python_facts(model)
    yield from command_facts("handful", get_command(app))
    yield from command_facts("handful-train", get_command(training_app))
    yield from http_facts()
    yield from config_facts("config ", Config)
    for name in [f"HANDFUL_{name.upper()}" for name in ServerSettings.model_fields]:
        yield Fact(f"{name} is a setting", ANY_PAGE, (name,))
    for name in shipped_names():
        yield Fact(f"the config {name} is shipped", CONFIG_PAGES, (name,))
    for manifest in sorted(SHIPPED.glob("*/manifest.json")):
        yield Fact(f"the model {manifest.parent.name} is shipped", ANY_PAGE, (manifest.parent.name,))


def instances(model):
    classifier = model.adapt(toy.support())
    result = classifier.predict(images := toy.targets(each=1)[0])
    found = {"Model": model, "Classifier": classifier, "Result": result, "Prediction": result[0]}
    found["Features"] = model.embed(images)
    found["FewShotClassifier"] = handful.sklearn.FewShotClassifier(model).fit(images, toy.CLASSES)
    return found


def python_facts(model):
    made = instances(model)
    for module in (handful, handful.sklearn):
        for name in module.__all__:
            value, pages = getattr(module, name), PYTHON_PAGES.get(name, "python")
            yield Fact(f"{module.__name__} has {name}", pages, ())
            if inspect.isclass(value) and issubclass(value, Exception):
                yield from (Fact(f"{name} is a {base.__name__}", pages, (name,)) for base in value.__mro__[1:-3])
                continue
            if name not in made or module is handful.sklearn:  # The others come from calls.
                yield from call_facts(name, value, pages)
            if inspect.isclass(value):
                yield from member_facts(name, value, made.get(name, value), pages)


def member_facts(name, kind, instance, pages):
    for member in sorted(set(dir(instance))):
        if member in OPERATORS or not member.startswith("_"):
            yield Fact(f"{name} has {member}", pages, () if member in OPERATORS else (member,))
        method = getattr(kind, member, None)
        if not member.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            yield from call_facts(f"{name}.{member}", method, pages)


def call_facts(name, function, pages):
    called = name.rpartition(".")[2]
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each for each in parameters if each.default is each.empty and "VAR" not in each.kind.name]
    yield Fact(f"{name}() needs {len(needed)} arguments", pages, (called,))
    if inspect.iscoroutinefunction(function):
        yield Fact(f"{name}() is awaited", pages, (called,))
    for place, each in enumerate(parameters):
        names = (called, each.name)
        # The options of a class are in a table of their own.
        beside_call = names if each in needed or (place and each.kind is not each.KEYWORD_ONLY) else ()
        if each.kind is not each.POSITIONAL_ONLY:
            yield Fact(f"{name}() takes {each.name}", pages, names, names if each in needed else ())
        if each.kind is not each.KEYWORD_ONLY:
            yield Fact(f"{name}() takes {each.name} in place {place}", pages, names, beside_call)
        if each.default is not each.empty and not callable(each.default):
            default = (each.name, str(each.default))
            yield Fact(f"{name}()'s {each.name} is {each.default!r} unless given", pages, names, default)


def command_facts(name, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each for each in command.params if each not in options]
    needed = [each.opts[0] for each in options if each.required]
    verb = name.partition(" ")[2]
    pages = {"label": "labelling", "batch": "batch", "check": "batch"}.get(verb, "command-line")
    pages = CONFIG_PAGES if name.startswith("handful-train") else pages

    def fact(text, *names, together=()):
        return Fact(f"{name} {text}".strip(), pages, (name, *names), together)

    yield fact(f"needs {sum(each.required for each in arguments)} arguments {' '.join(needed)}")
    for place, each in enumerate(arguments):
        yield fact(f"takes {'many' if each.nargs == -1 else 'one'} in place {place}")
    for each in options:
        for flag in [*each.opts, *each.secondary_opts]:
            yield fact(f"takes {flag}{'' if each.is_flag else ' VALUE'}{', repeated' if each.multiple else ''}", flag)
        flag = each.opts[0]
        if each.default is not None and not each.is_flag:
            yield fact(f"{flag} is {each.default} unless given", together=(flag, "default", str(each.default)))
        kinds = choices(typing.get_type_hints(command.callback).get(each.name))
        values = [choice.value for kind in kinds if isinstance(kind, EnumType) for choice in kind]
        for value in values + [kind for kind in kinds if isinstance(kind, str)]:
            yield fact(f"{flag} may be {value}", flag, value)
    context = command.context_class(command)
    for verb in command.list_commands(context) if hasattr(command, "commands") else ():
        yield from command_facts(f"{name} {verb}", command.get_command(context, verb))


def route_facts(app, prefix=""):
    for route in getattr(app, "routes", ()):
        path = prefix + route.path
        for method in sorted(set(getattr(route, "methods", None) or ()) - {"HEAD"}):
            yield Fact(f"{method} {path} is a route", HTTP_PAGES, (path,))
        yield from route_facts(route, path)


def http_facts():
    yield from route_facts(Handful.to_asgi())
    for code, status in STATUSES.items():
        yield Fact(f"the error {code} has the status {status}", HTTP_PAGES, (code,), (code, str(status)))
    for path, operations in (api := document())["paths"].items():
        for method, operation in operations.items():
            parts = {"takes": operation.get("requestBody", {}), "gives": operation["responses"].get("200", {})}
            for verb, part in parts.items():
                for key in [key for content in part.get("content", {}).values() for key in schema_keys(content, api)]:
                    yield Fact(f"{method.upper()} {path} {verb} {key}", HTTP_PAGES, (path, *key.split(".")))


def schema_keys(schema, api):
    if "$ref" in schema:
        schema = api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from (f"{name}.{key}" for key in schema_keys(inner, api))
    for inner in [schema.get("schema", {}), schema.get("items", {}), *schema.get("anyOf", [])]:
        yield from schema_keys(inner, api) if inner else ()


def config_facts(prefix, section, within=()):
    for name, field in section.model_fields.items():
        default, names = field.get_default(call_default_factory=True), (*within, name)
        if name != "kind":
            yield Fact(f"{prefix}{name} is a key", CONFIG_PAGES, names)
        if name != "kind" and isinstance(default, str | int | float):
            shown = f"{default:g}" if isinstance(default, float) else str(default)
            yield Fact(f"{prefix}{name} is {default!r} unless given", CONFIG_PAGES, names, (name, shown))
        for choice in choices(field.annotation):
            if inspect.isclass(choice) and issubclass(choice, BaseModel):
                kinds = [kind.default] if (kind := choice.model_fields.get("kind")) else []
                inner = f"{prefix}{name}{''.join(f'[{kind}]' for kind in kinds)}."
                yield from config_facts(inner, choice, (*names, *kinds))
            elif isinstance(choice, str):
                yield Fact(f"{prefix}{name} may be {choice}", CONFIG_PAGES, (*names, choice))


def choices(annotation):
    """The members of unions and literals, at any depth."""
    inner = typing.get_args(annotation)
    return [choice for each in inner for choice in choices(each)] if inner else [annotation]


if __name__ == "__main__":
    manual = Manual(Path(__file__).parents[2])
    found = [fact for fact in facts(handful.load(sys.argv[1], "cpu")) if "--all" in sys.argv or manual.shows(fact)]
    print(*dict.fromkeys(fact.text for fact in found), sep="\n")
