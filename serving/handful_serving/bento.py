"""`bentoml build`: a Bento that holds the code, the models and their trunks, and so serves offline."""

import os
import shutil
from importlib.metadata import requires
from itertools import filterfalse
from pathlib import Path
from typing import Any

import attrs
from bentoml import Bento
from bentoml.images import Image

import handful
from handful.bundle import Bundle
from handful.bundle.catalog import SHIPPED
from handful.bundle.trunk import embed_graph
from handful.bundle.words import WORDS_FOLDER
from handful.core.built import checksum_file
from handful.encoders.shipped import ENCODERS_FOLDER
from handful.heads import open_head
from handful_serving.pages import EXAMPLE, PACKAGE
from handful_serving.settings import ServerSettings
from handful_serving.shelf import served_bundles
from handful_serving.startup import exit_on_error

CACHE = "cache"
DEFAULT_MODEL_FILE = "default-model.txt"


@attrs.define
class SelfContainedImage(Image):
    """Freezing the image is the one step of a build that may add files to the Bento."""

    lock_python_packages: bool = False

    def freeze(self, bento_fs: Path, *args: Any, **kwargs: Any) -> Any:
        with exit_on_error():
            _pack(bento_fs / "src", ServerSettings.from_environment())
        self.python_packages(*(needed for needed in requires("handful") or [] if "extra ==" not in needed))
        return super().freeze(bento_fs, *args, **kwargs)


def _pack(source: Path, settings: ServerSettings) -> None:
    """Lay the packages out as the wheel does, at the top of the folder that BentoML imports from."""
    left_out = shutil.ignore_patterns("__pycache__", "models", "example")
    for package in (Path(handful.__file__).parent, PACKAGE):
        shutil.copytree(package, source / package.name, ignore=left_out)
    shutil.copytree(EXAMPLE, source / PACKAGE.name / "example")
    shutil.copytree(SHIPPED / ENCODERS_FOLDER, source / "handful" / "models" / ENCODERS_FOLDER)
    shutil.copytree(WORDS_FOLDER, source / "handful" / "models" / WORDS_FOLDER.relative_to(SHIPPED))
    default, *others = served_bundles(settings).values()
    (source / DEFAULT_MODEL_FILE).write_text(default.name, encoding="utf-8")
    for bundle in (default, *filterfalse(_is_shipped_and_large, others)):
        bundle.verify()
        shutil.copytree(bundle.folder, source / "handful" / "models" / bundle.name)
        _pack_graphs(bundle, settings, source / CACHE)


def _is_shipped_and_large(bundle: Bundle) -> bool:
    """Joined trunks would add hundreds of megabytes to the Bento of someone who did not ask for them."""
    return bundle.folder.parent == SHIPPED and bool(bundle.manifest.trunk and bundle.manifest.trunk.joined)


def _pack_graphs(bundle: Bundle, settings: ServerSettings, cache: Path) -> None:
    """All that a first use would build, so that the Bento needs no network and may be read-only."""
    open_head(bundle, "cpu", settings.model_copy(update={"cache": cache})).prepare()
    for lock in cache.rglob("*.lock"):
        lock.unlink()
    if trunk := bundle.manifest.trunk:
        for cuda in {"cpu": [False], "auto": [False, True]}.get(settings.device, [True]):
            graph = embed_graph(bundle.folder, trunk, cuda=cuda, cache=settings.cache)
            if graph.parent != bundle.folder:
                (folder := cache / graph.parent.relative_to(settings.cache)).mkdir(parents=True, exist_ok=True)
                for file in (graph, checksum_file(graph)):
                    shutil.copyfile(file, folder / file.name)


def bento_environment(bento: Bento) -> dict[str, str]:
    source = Path(bento.path_of("src"))
    default_model = os.environ.get("HANDFUL_MODEL") or (source / DEFAULT_MODEL_FILE).read_text(encoding="utf-8")
    return {"HANDFUL_CACHE": str(source / CACHE), "HANDFUL_MODEL": default_model}
