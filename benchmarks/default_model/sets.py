"""The image sets, each built at its first use as `WORK/<role>/<set>/<class>/<image>`."""

import shutil
import tomllib
from pathlib import Path

from benchmarks.default_model.derived import derived_sets, write_derived
from benchmarks.default_model.download import SetSource, download

_TABLES = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))
SOURCES = {name: SetSource(**table) for name, table in _TABLES.items()}
ROLES = {name: source.role for name, source in SOURCES.items()} | dict.fromkeys(derived_sets(), "train")


def names_of(role: str) -> list[str]:
    return [name for name in ROLES if ROLES[name] == role]


def build(name: str, work: Path) -> Path:
    """The set's folder. It is written aside, so one that exists is whole."""
    folder, draft = work / ROLES[name] / name, work / "drafts" / name
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        if source := SOURCES.get(name):
            print(f"{name}: {source.credit} ({source.licence})")
            download(source, draft, work / "clones")
        else:
            write_derived(name, draft, lambda other: build(other, work))
        folder.parent.mkdir(exist_ok=True)
        draft.rename(folder)
    return folder
