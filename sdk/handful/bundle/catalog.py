"""From a name or a path to a bundle whose files are what its manifest says."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from handful.bundle.manifest import (
    ADAPT_FILE,
    EMBED_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PREDICT_FILE,
    WEIGHTS_FILE,
    Manifest,
)
from handful.bundle.migration import migrated, model_id
from handful.core.built import file_checksum
from handful.core.errors import ModelError, SettingsError, UnknownModelError
from handful.core.settings import Settings

DEFAULT_MODEL = "default"
FOR_USE = (DEFAULT_MODEL, "fast", "accurate", "detail")
"""They are listed first, then the user's own, then those for research."""

_PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"
"""Inside the package in a wheel, and at the top of a checkout."""


@dataclass(frozen=True)
class Bundle:
    name: str
    """What it is asked for by: the name of its folder."""
    folder: Path
    manifest: Manifest
    model_id: str

    def verify(self) -> None:
        needed = [WEIGHTS_FILE, ADAPT_FILE, PREDICT_FILE, *([EMBED_FILE] if self.manifest.trunk else [])]
        for name in dict.fromkeys([*needed, *self.manifest.files]):
            path = self.folder / name
            if path.name != name or not path.is_file():
                raise _damaged(self.folder, f"{name} is missing")
            if file_checksum(path) != self.manifest.files.get(name):
                raise _damaged(self.folder, f"{name} does not match its checksum")


def find_bundles(settings: Settings) -> dict[str, Path]:
    """The folder of each name. One in `HANDFUL_MODELS` hides a shipped one of the same name."""
    places = [Path(place).expanduser().absolute() for place in settings.models.split(os.pathsep) if place]
    for place in places:
        if not place.is_dir():
            raise SettingsError(f"HANDFUL_MODELS names {place}, which is not a folder")
    found: dict[str, Path] = {}
    for place in [*places, SHIPPED]:
        for manifest in [*place.glob(MANIFEST_FILE), *place.glob(f"[!.]*/{MANIFEST_FILE}")]:
            found.setdefault(manifest.parent.name, manifest.parent)
    others = sorted(found.keys() - FOR_USE, key=lambda name: (found[name].parent == SHIPPED, name))
    return {name: found[name] for name in (*FOR_USE, *others) if name in found}


def open_bundle(name_or_path: str | os.PathLike[str], settings: Settings) -> Bundle:
    """A bare name is a model's if there is one, and otherwise a folder's."""
    if isinstance(name := name_or_path, str) and Path(name).name == name:
        if name in (folders := find_bundles(settings)):
            return read_bundle(folders[name])
        if not Path(name).is_dir():
            raise UnknownModelError(f"there is no model called {name!r}: choose from {', '.join(folders) or 'none'}")
    return read_bundle(Path(name_or_path).expanduser())


def read_bundle(folder: Path) -> Bundle:
    """Read the manifest alone. Loading a model verifies the other files."""
    if not folder.exists():
        raise UnknownModelError(f"there is no model at {folder}: check the path")
    if not (folder / MANIFEST_FILE).is_file():
        raise ModelError(
            f"{folder} is not a model bundle, a folder with a {MANIFEST_FILE}: handful-train export makes one of a run"
        )
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ModelError(
                f"{folder} is a bundle of format version {version}, and this handful reads up to {FORMAT_VERSION}:"
                " upgrade handful"
            )
        manifest = Manifest.model_validate(migrated(fields))
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise _damaged(folder, f"{MANIFEST_FILE} has no valid {field}") from error
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read") from error
    folder = Path(os.path.normpath(folder.absolute()))
    return Bundle(folder.name, folder, manifest, model_id(fields))


def _damaged(folder: Path, fault: str) -> ModelError:
    return ModelError(f"the model bundle {folder} is damaged: {fault}; copy, install or export it again")
