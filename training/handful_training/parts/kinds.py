"""A config table whose `kind` picks its class: one of the package's, or a plug-in's."""

import inspect
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidatorFunctionWrapHandler, create_model
from pydantic_core import core_schema

from handful.core.errors import SettingsError
from handful_training.parts.component import Section
from handful_training.parts.plugins import installed_kinds, load_kind, loaded_kind, plugin_of


class Unloaded(Section):
    """A stored table of a plug-in that the user has not named. It stays data, and nothing can be built from it."""

    model_config = ConfigDict(extra="allow")
    kind: str

    @property
    def name(self) -> str:
        return str((self.model_extra or {}).get("name", self.kind))


@dataclass(frozen=True)
class OpenKinds:
    """Annotates a union of the package's sections, so that it also takes subclasses of `base` from plug-ins.

    With `folders` in the validation's context, it imports them. With `stored`, any that is not loaded is `Unloaded`.
    """

    table: str
    base: type[Section]
    needs: tuple[str, ...] = ()
    """What such a class must have, as a field or as a property."""

    def __get_pydantic_core_schema__(self, union: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        own = {each.model_fields["kind"].default: each for each in get_args(union)}

        def validate(value: Any, as_own: ValidatorFunctionWrapHandler, info: core_schema.ValidationInfo) -> Any:
            value = {"kind": value} if isinstance(value, str) else value
            kind = value.get("kind") if isinstance(value, dict) else getattr(value, "kind", None)
            if not isinstance(kind, str) or kind in own:
                return as_own(value)
            return value if isinstance(value, Section) else self._from_outside(value, own, info.context or {})

        def dump(section: BaseModel, info: core_schema.SerializationInfo) -> dict[str, Any]:
            return section.model_dump(mode=info.mode)

        serialization = core_schema.plain_serializer_function_ser_schema(dump, info_arg=True)
        return core_schema.with_info_wrap_validator_function(validate, handler(union), serialization=serialization)

    def _from_outside(self, table: dict[str, Any], own: dict[str, type], context: dict[str, Any]) -> Section:
        kind = table["kind"]
        if "folders" in context:
            load_kind(self.table, kind, context["folders"])
        if (found := loaded_kind(self.table, kind)) is not None:
            self._check(found, kind, (self.base, *own.values()))
            return _under_kind(found, kind).model_validate(table)
        if context.get("stored") and plugin_of(kind):
            return Unloaded.model_validate(table)
        choices = ", ".join(map(repr, [*own, *installed_kinds(self.table)]))
        raise ValueError(f"{self.table}.kind must be one of {choices} or 'MODULE:CLASS', not {kind!r}")

    def _check(self, found: Any, kind: str, bases: tuple[type, ...]) -> None:
        named = f'{self.table}.kind = "{kind}"'
        if not inspect.isclass(found) or not issubclass(found, Section) or not issubclass(found, bases):
            raise ValueError(f"{named} must name a subclass of handful_training.plugin.{self.base.__name__}")
        absent = [name for name in self.needs if name not in found.model_fields and not hasattr(found, name)]
        if absent := [*sorted(found.__abstractmethods__), *absent]:
            raise ValueError(f"{named} names a class that lacks {' and '.join(absent)}")


def refuse_unloaded(config: Section) -> None:
    """For a config that is about to be built."""
    kinds = {table: section.kind for table, section in config if isinstance(section, Unloaded)}
    if kinds:
        parts = ", ".join(f'{table}.kind = "{kind}"' for table, kind in kinds.items())
        options = " ".join(dict.fromkeys(f"--plugin {plugin_of(kind)}" for kind in kinds.values()))
        raise SettingsError(
            f"the model has parts from outside handful ({parts}), and a stored file imports no code by itself: "
            f"if you trust that code, add {options}"
        )


@cache
def _under_kind(section: type[Section], kind: str) -> type[Section]:
    """A plug-in's class need not know the name that a config gives it."""
    return create_model(section.__name__, __base__=section, __module__=section.__module__, kind=(str, kind))
