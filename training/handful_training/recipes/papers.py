"""The papers' configs, named `<method>-<data>-<N>w<K>s[-<variant>]` and composed from those parts.

A config merges the data set's file, then the method's file, then the ways and shots in its name. Besides a config's
own keys, those files may hold:

- `extends`: a file in the same folder, which applies first.
- `experiments`, for a method: the task shapes and variants that it has on each data set.
- `when`: further settings, under patterns for the name without its method. `|` separates alternatives.
- `title`: the `prefix`, `subject` and `suffix` of the description.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

from handful_training.recipes.tables import SHIPPED, Table, merge, read_toml

DATA, METHODS = SHIPPED / "papers/data", SHIPPED / "papers/methods"


class Experiment(NamedTuple):
    method: str
    data: str
    setting: str
    """The task shape and any variant, such as `5w1s-high-end`."""

    @property
    def name(self) -> str:
        return "-".join(self)

    def table(self) -> Table:
        ways, shots = map(int, re.findall(r"\d+", self.setting)[:2])
        layers = [*self._layers(DATA, self.data), *self._layers(METHODS, self.method)]
        table = reduce(merge, [*layers, {"tasks": {"ways": ways, "shots": shots}}])
        title = {"prefix": "", "suffix": ""} | table.pop("title")
        description = f"{title['prefix']}{table['method']} {title['subject']}, {ways}-way {shots}-shot{title['suffix']}"
        return table | {"description": description}

    def _layers(self, folder: Path, name: str) -> Iterator[Table]:
        """The tables of one file that apply to this experiment, in the order in which they merge."""
        table = read_toml(folder / f"{name}.toml")
        if "extends" in table:
            yield from self._layers(folder, table["extends"])
        yield {key: value for key, value in table.items() if key not in ("extends", "experiments", "when")}
        for patterns, changes in table.get("when", {}).items():
            if any(fnmatchcase(f"{self.data}-{self.setting}", pattern.strip()) for pattern in patterns.split("|")):
                yield changes


@cache
def experiments() -> dict[str, Experiment]:
    found = [
        Experiment(path.stem, data, setting)
        for path in METHODS.glob("*.toml")
        for data, settings in read_toml(path)["experiments"].items()
        for setting in settings
    ]
    return {experiment.name: experiment for experiment in found}
