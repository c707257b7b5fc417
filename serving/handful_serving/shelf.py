"""The models that a server offers. They are listed when it starts, and each is loaded at its first use."""

import asyncio
import logging
import threading
from concurrent.futures import Future

from handful.bundle import Bundle, find_bundles, open_bundle, read_bundle
from handful.bundle.trunk import download_bytes
from handful.bundle.weights import missing_bytes
from handful.bundle.words import reads_words, shipped_words
from handful.core.errors import ModelError
from handful.features.rows import FEATURE_TYPE
from handful.pipeline.pipeline import Pipeline
from handful.wire.protocol import Catalog, ServedModel, unknown_model
from handful_serving.prepare import prepare, prepare_apart
from handful_serving.settings import ServerSettings

logger = logging.getLogger("bentoml.handful")

NAME_BYTES = 8 << 10
"""Room in a features file for an image's name, checksum and any error."""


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
    (prepare_apart if settings.may_use_gpu else prepare)(bundle, settings.device, settings.cache)


class Shelf:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._bundles = served_bundles(settings)
        self._loading: dict[str, Future[Pipeline]] = {}
        self.loaded: dict[str, Pipeline] = {}
        self.names = list(self._bundles)
        self.default = self.names[0]
        self.for_words = next((name for name, each in self._bundles.items() if reads_words(each)), self.default)

    async def model(self, name: str) -> Pipeline:
        """`name` comes from a request, so it is a key and never a path. An empty one means the default."""
        name = name or self.default
        if name not in self._bundles:
            raise unknown_model(name, list(self._bundles))
        return self.loaded.get(name) or await asyncio.wrap_future(self.load(name))

    def load(self, name: str) -> Future[Pipeline]:
        """In a thread, which goes on when a caller leaves. A model that failed to load is tried again."""
        loading = self._loading.get(name)
        if loading is None or (loading.done() and loading.exception()):
            self._loading[name] = loading = Future()
            loading.set_running_or_notify_cancel()
            threading.Thread(target=self._load, args=(self._bundles[name], loading), daemon=True).start()
        return loading

    def load_again(self, name: str) -> None:
        """After a graph has failed. If its file was deleted with the cache, loading builds it again."""
        if name in self.loaded and self._loading[name].done():
            del self._loading[name]
            self.load(name)

    def _load(self, bundle: Bundle, loading: Future[Pipeline]) -> None:
        settings, trunk = self._settings, bundle.manifest.trunk
        try:
            if bundle.name != self.default and trunk and trunk.sources:
                prepare_apart(bundle, settings.device, settings.cache)
            self.loaded[bundle.name] = model = Pipeline(bundle, settings, device=settings.device)
        except Exception as error:
            logger.error("Cannot load the model %s: %s", bundle.name, error)
            loading.set_exception(error)
        else:
            logger.info("Loaded the model %s (%s) on %s", bundle.name, model.model_id, model.device)
            loading.set_result(model)

    def catalog(self, only: str | None = None) -> Catalog:
        models = [self._describe(self._bundles[name]) for name in ([only] if only else self.names)]
        return Catalog(default=models[0].name, models=models, limits=self._settings.limits)

    def _describe(self, bundle: Bundle) -> ServedModel:
        manifest, model = bundle.manifest, self.loaded.get(bundle.name)
        width = sum(output.width for output in manifest.trunk.outputs) if manifest.trunk else 0
        in_a_reply = (self._settings.max_reply_mib << 20) // (FEATURE_TYPE.itemsize * width + NAME_BYTES)
        download = 0 if model else download_bytes(bundle, self._settings, cuda=self._settings.may_use_gpu)
        # The text encoder is in the same file as the trunk.
        for_words = missing_bytes(shipped_words().manifest.tower.weights) if reads_words(bundle) and not download else 0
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
            embedder=model.encoder.fingerprint if model else None,
            download_bytes=download,
            words=reads_words(bundle),
            words_download_bytes=for_words,
            embed_images=min(self._settings.max_images, in_a_reply),
        )
