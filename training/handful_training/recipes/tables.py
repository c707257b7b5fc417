"""Configs as nested dictionaries: reading one from TOML or from `--set`, and merging them."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from handful.core.errors import SettingsError

Table = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the configs inside the package; a checkout holds them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} cannot be read as UTF-8 TOML: {error}") from error


def parse_override(text: str) -> Table:
    """`a.b=1` as nested tables. A value that is not TOML is text, and an empty one takes the key out."""
    key, equals, literal = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise SettingsError(f"--set {text} has no value: write KEY=VALUE, such as train.epochs=10")
    try:
        value = tomllib.loads(f"value = {literal}")["value"]
    except tomllib.TOMLDecodeError:
        value = literal or None
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> Table:
    """Tables merge key by key, but a table that names another `kind` starts afresh: its keys differ.

    A kind alone, as in `inner = "none"`, counts as a table with only that key.
    """
    merged = dict(base)
    for key, value in over.items():
        old = merged.get(key)
        if isinstance(old, dict) and "kind" in old and isinstance(value, str):
            value = {"kind": value}
        elif isinstance(old, str) and isinstance(value, dict):
            old = {"kind": old}
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            kept = old if isinstance(old, dict) else {}
            same_kind = "kind" not in kept or kept["kind"] == value.get("kind", kept["kind"])
            merged[key] = merge(kept if same_kind else {}, value)
        else:
            merged[key] = value
    return merged


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
