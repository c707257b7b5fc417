"""The BentoML service."""

import io
import sys
import threading
from contextlib import closing
from functools import partial

import bentoml
from bentoml.serving import running_inside_container
from starlette.responses import Response

from handful.features.file import write_rows
from handful.inputs import Source, Support
from handful.predictions import OnError
from handful.protocol import ModelChangedError, Reply, as_reply
from handful.runtime import Model
from handful.spool import Upload
from handful_serving.app import HandfulService
from handful_serving.bento import SelfContainedImage
from handful_serving.forms import AdaptForm, ClassifierFile, EmbedForm, FeaturesFile, PredictForm
from handful_serving.job import Job
from handful_serving.metrics import IMAGES, forget_dead_workers, timed
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf, prepare_default
from handful_serving.startup import exit_on_error, turn_off_usage_reports
from handful_serving.tasks import TaskReader
from handful_serving.traffic import request_size

# A small request needs the interpreter dozens of times. Beside a large one, it would wait 5 ms for each.
SWITCH_SECONDS = 0.0002

turn_off_usage_reports()
with exit_on_error():
    SETTINGS = ServerSettings.from_environment()


@bentoml.service(
    name="HandfulServer",  # A Bento named like the package would be mistaken for it.
    service_class=HandfulService,
    image=SelfContainedImage(),
    workers=SETTINGS.workers,
    # A container's loopback cannot be reached from outside it.
    http={"host": "0.0.0.0" if running_inside_container() else "127.0.0.1"},
    logging={"access": {"request_content_type": False, "response_content_type": False}},
    traffic={"timeout": SETTINGS.deadline_seconds},
)
class Handful:
    """Label a pile of images from a few examples of each class."""

    @bentoml.on_deployment
    @staticmethod
    def prepare() -> None:
        with exit_on_error():
            prepare_default(ServerSettings.from_environment())

    def __init__(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        forget_dead_workers()
        self.settings = ServerSettings.from_environment().for_worker(bentoml.server_context.worker_index or 1)
        self.shelf = Shelf(self.settings)
        threading.Thread(target=self.shelf.load_default, daemon=True).start()  # Health checks answer meanwhile.

    async def __is_ready__(self) -> bool:
        return self.shelf.default in self.shelf.loaded

    @bentoml.api(input_spec=PredictForm, output_spec=Reply)
    async def adapt_and_predict(
        self,
        ctx: bentoml.Context,
        support: list[Upload],
        labels: list[str],
        classifier: Upload | None,
        target: list[Upload],
        transductive: bool,
        on_error: OnError,
        **wanted: str,
    ) -> Response:
        """Label the targets from the examples in the support."""
        job: Job = ctx.request.state.job
        reader = self._reader(**wanted)

        def read() -> tuple[Support, list[Source]]:
            return reader.support(support, labels, classifier), reader.targets(target)

        examples, targets = await job.read(read)

        def answer() -> str:
            model = self._model(**wanted)
            result = model.run(
                examples,
                targets,
                transductive=transductive,
                on_error=on_error,
                progress=job.stop_if_cancelled,
                timer=timed,
            )
            IMAGES.labels(model.name).inc(len(examples.sources) + len(targets))
            with timed("reply"):
                return as_reply(result).model_dump_json()

        size = self._size([*examples.sources, *targets], **wanted)
        return Response(await job.run(answer, size), media_type="application/json")

    @bentoml.api(input_spec=AdaptForm, output_spec=ClassifierFile)
    async def adapt(
        self,
        ctx: bentoml.Context,
        support: list[Upload],
        labels: list[str],
        classifier: Upload | None,
        **wanted: str,
    ) -> Response:
        """Adapt once. Later requests send the file that comes back as `classifier`."""
        job: Job = ctx.request.state.job
        examples = await job.read(partial(self._reader(**wanted).support, support, labels, classifier))

        def answer() -> bytes:
            model = self._model(**wanted)
            made = model.make_classifier(examples, progress=job.stop_if_cancelled, timer=timed)
            IMAGES.labels(model.name).inc(len(examples.sources))
            return bytes(made)

        # Whatever features it brings, every image is copied into the file.
        return _download(await job.run(answer, len(examples.sources)), "classifier.handful", "application/zip")

    @bentoml.api(input_spec=EmbedForm, output_spec=FeaturesFile)
    async def embed(self, ctx: bentoml.Context, target: list[Upload], on_error: OnError, **wanted: str) -> Response:
        """The images' features. Later requests send the file that comes back wherever those images would go."""
        job: Job = ctx.request.state.job
        images = await job.read(partial(self._reader(**wanted).targets, target))

        def answer() -> bytes:
            model, file, errors = self._model(**wanted), io.BytesIO(), dict[str, str]()
            rows = model.named_rows(images, errors if on_error == "skip" else None, job.stop_if_cancelled)
            with timed("embed"), closing(rows):
                write_rows(file, model.embedder_record(), rows, errors)
            IMAGES.labels(model.name).inc(len(images))
            return file.getvalue()

        data = await job.run(answer, self._size(images, **wanted))
        return _download(data, "images.features", "application/octet-stream")

    def _reader(self, model_id: str, **_: str) -> TaskReader:
        # A client that prepares its request for one model has settled its classes, and counts on getting those back.
        return TaskReader(self.settings, labels_as_sent=bool(model_id))

    def _size(self, sources: list[Source], model: str, **_: str) -> int:
        return request_size(sources, self.shelf.fingerprint(model))

    def _model(self, model: str, model_id: str, embedder: str) -> Model:
        found = self.shelf.model(model)
        if model_id not in ("", found.model_id) or embedder not in ("", found.embedder.fingerprint):
            raise ModelChangedError(f"the model {found.name} has changed since this request was prepared: see /models")
        return found


def _download(data: bytes, name: str, media_type: str) -> Response:
    return Response(data, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=media_type)
