"""Classes from outside the package, and the only place that imports them.

A config that the user gives imports the kinds that it names, and so does `--plugin`. A stored config only looks among
those, so a stranger's run or bundle cannot run code.
"""

import importlib
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from handful.core.errors import SettingsError

GROUP = "handful.parts."
"""Entry points are in the group of their config table, such as `handful.parts.critic`."""
CLASS_KIND = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<name>\w+)")
ENTRY_KIND = re.compile(r"\w[\w.+-]*")

_modules: dict[str, ModuleType] = {}
_entries: dict[tuple[str, str], Any] = {}


def plugin_of(kind: str) -> str | None:
    """The module or entry point that a kind comes from, as `--plugin` takes it. None for text that can be neither."""
    if match := CLASS_KIND.fullmatch(kind):
        return match["module"]
    return kind if ENTRY_KIND.fullmatch(kind) else None


def installed_kinds(table: str) -> list[str]:
    """This reads packages' metadata, and imports nothing."""
    return sorted(entry_points(group=GROUP + table).names)


def load_plugin(name: str) -> None:
    """From a Python file, the name of entry points, or a module, which may lie in the working directory."""
    if name.endswith(".py"):
        if not (path := Path(name)).is_file():
            raise SettingsError(f"there is no plug-in file {path}: give the file that holds the part's class")
        _load_module(path.stem, [path.parent])
    elif entries := [each for each in entry_points(name=name) if each.group.startswith(GROUP)]:
        for entry in entries:
            _load_entry(entry)
    else:
        _load_module(name, [Path()])


def load_kind(table: str, kind: str, folders: Sequence[Path]) -> None:
    """Import what a kind names. A module is looked for in these folders, and then among the installed ones."""
    if match := CLASS_KIND.fullmatch(kind):
        _load_module(match["module"], folders)
    for entry in entry_points(group=GROUP + table, name=kind):
        _load_entry(entry)


def loaded_kind(table: str, kind: str) -> Any:
    """What the kind names, or None if its plug-in has not been loaded."""
    match = CLASS_KIND.fullmatch(kind)
    if not match or match["module"] not in _modules:
        return _entries.get((GROUP + table, kind))
    members = vars(_modules[match["module"]])
    if match["name"] not in members:
        module = members.get("__file__") or match["module"]
        raise SettingsError(f"{module} has no class {match['name']}: correct {table}.kind")
    return members[match["name"]]


def _load_entry(entry: EntryPoint) -> None:
    _entries[entry.group, entry.name] = _imported(entry.name, entry.load)


def _load_module(name: str, folders: Sequence[Path]) -> None:
    top = name.partition(".")[0]
    places = [folder.resolve() / file for folder in folders for file in (f"{top}.py", f"{top}/__init__.py")]
    own = next((place for place in places if place.is_file()), None)
    if own:
        folder = str(own.parents[own.name == "__init__.py"])
        if folder not in sys.path:
            sys.path.append(folder)  # Last, so that the folder's other files hide no installed module.
        importlib.invalidate_caches()
        found = getattr(_imported(top, lambda: importlib.import_module(top)), "__file__", None)
        if not found or not own.samefile(found):
            raise SettingsError(f"{own} has the name of another module, {found or top}: rename it")
    _modules[name] = _imported(name, lambda: importlib.import_module(name))


def _imported(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except Exception as error:  # Importing runs its author's code, which may raise anything.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise SettingsError(
                f"there is no plug-in {name}: install it, put {name.partition('.')[0]}.py beside the config, "
                "or give --plugin the path of that file"
            ) from error
        lines = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
        place = f" at line {lines[0].lineno} of {lines[0].filename}" if lines else ""
        fault = f"{type(error).__name__}: {error}"
        raise SettingsError(f"the plug-in {name} cannot be imported{place} ({fault})") from error
