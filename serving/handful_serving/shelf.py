"""The models that a server offers. They are listed when it starts, and each is loaded at its first use."""

import logging
import threading

from handful.bundle import Bundle, find_bundles, open_bundle, read_bundle
from handful.bundle.trunk import download_bytes, embed_graph
from handful.errors import ModelError
from handful.protocol import Catalog, ServedModel, unknown_model
from handful.runtime import Model
from handful.runtime.device import choose_device
from handful_serving.settings import ServerSettings

logger = logging.getLogger("bentoml.handful")


def served_bundles(settings: ServerSettings) -> dict[str, Bundle]:
    """By name, the default first. Only a fault in the default keeps the server from starting."""
    default = open_bundle(settings.model, settings)
    bundles = {default.name: default}
    for name, folder in find_bundles(settings).items():
        try:
            bundles.setdefault(name, read_bundle(folder))
        except ModelError as error:
            logger.warning("Not serving %s: %s", name, error)
    return bundles


def prepare_default(settings: ServerSettings) -> None:
    """Before any worker starts: find a fault once, and download the trunk where the operator sees its progress."""
    bundle = open_bundle(settings.model, settings)
    bundle.verify()
    cuda = choose_device(settings.device) == "cuda"
    if trunk := bundle.manifest.trunk:
        embed_graph(bundle.folder, trunk, cuda=cuda, cache=settings.cache)


class Shelf:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._bundles = served_bundles(settings)
        self._locks = {name: threading.Lock() for name in self._bundles}
        self.loaded: dict[str, Model] = {}
        self.default = next(iter(self._bundles))

    def model(self, name: str) -> Model:
        """`name` comes from a request, so it is a key and never a path. An empty one means the default."""
        name = name or self.default
        if name not in self._bundles:
            raise unknown_model(name, list(self._bundles))
        with self._locks[name]:
            if name not in self.loaded:
                self.loaded[name] = model = Model(self._bundles[name], self._settings, device=self._settings.device)
                logger.info("Loaded the model %s (%s) on %s", name, model.model_id, model.device)
        return self.loaded[name]

    def fingerprint(self, name: str) -> str | None:
        """That of the model's embedder, if it is known without loading the model."""
        model = self.loaded.get(name or self.default)
        return model.embedder.fingerprint if model else None

    def load_default(self) -> None:
        try:
            self.model(self.default)
        except ModelError as error:
            logger.error("Not ready: %s", error)

    def catalog(self) -> Catalog:
        models = [self._describe(bundle) for bundle in self._bundles.values()]
        return Catalog(default=self.default, models=models, limits=self._settings.limits)

    def _describe(self, bundle: Bundle) -> ServedModel:
        manifest, model = bundle.manifest, self.loaded.get(bundle.name)
        return ServedModel(
            name=bundle.name,
            model_id=bundle.model_id,
            method=manifest.method,
            description=manifest.description,
            preprocessing=manifest.preprocessing,
            long_frames=bool(manifest.trunk and manifest.trunk.long_frames),
            accepts=manifest.accepts,
            outputs=manifest.outputs,
            device=model.device if model else None,
            embedder=self.fingerprint(bundle.name),
            download_bytes=0 if model else download_bytes(bundle, self._settings, cuda=self._settings.device != "cpu"),
        )
