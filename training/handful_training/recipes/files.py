"""Finding a config by its name or path, and following its `extends`."""

from difflib import get_close_matches
from pathlib import Path

from handful.core.errors import SettingsError
from handful_training.recipes.papers import Experiment, experiments
from handful_training.recipes.tables import SHIPPED, Table, merge, read_toml


def shipped_names() -> list[str]:
    return sorted([*(path.stem for path in SHIPPED.glob("*.toml")), *experiments()])


def find_config(name: str | Path, named_in: Path | None = None) -> Path | Experiment:
    """A file, with or without `.toml`, or else a shipped config. A file may extend the shipped one of its own name."""
    beside = named_in.parent if named_in else Path()
    for folder in (beside, SHIPPED):
        for path in (folder / f"{name}.toml", folder / name):
            if path.is_file() and path != named_in:
                return path
    if experiment := experiments().get(str(name).removesuffix(".toml")):
        return experiment
    close = get_close_matches(str(name), shipped_names(), n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else "`handful-train configs` lists the shipped ones"
    raise SettingsError(f"there is no config {beside / name}: {hint}")


def shipped_table(name: str) -> Table:
    """The settings of a shipped config, whatever files the working directory holds."""
    return read_table(experiments().get(name) or SHIPPED / f"{name}.toml")


def read_table(config: Path | Experiment, extended_by: tuple[Path, ...] = ()) -> Table:
    """The config's settings, over those of the configs that it extends."""
    if isinstance(config, Experiment):
        return config.table()
    if config.resolve() in extended_by:
        raise SettingsError(f"{config} extends itself: take it out of an `extends`")
    table = read_toml(config)
    inherited: Table = {}
    for parent in _parents(config, table.pop("extends", [])):
        inherited = merge(inherited, read_table(parent, (*extended_by, config.resolve())))
    return merge(inherited, table)


def lineage(config: Path | Experiment) -> list[Path]:
    """The file of a config that `read_table` can read, and those of all that it extends."""
    if isinstance(config, Experiment):
        return []
    parents = _parents(config, read_toml(config).get("extends", []))
    return [config, *(path for parent in reversed(parents) for path in lineage(parent))]


def _parents(config: Path, extends: object) -> list[Path | Experiment]:
    return [find_config(str(name), config) for name in (extends if isinstance(extends, list) else [extends])]
