"""The BentoML service."""

import threading
from functools import partial

import bentoml
from bentoml.serving import running_inside_container
from starlette.responses import Response

from handful.inputs import Source, Support
from handful.predictions import OnError
from handful.protocol import ModelChangedError, Reply, as_reply
from handful.runtime import Model
from handful.spool import Upload
from handful_serving.app import HandfulService
from handful_serving.bento import SelfContainedImage
from handful_serving.forms import AdaptForm, ClassifierFile, PredictForm
from handful_serving.job import Job
from handful_serving.metrics import IMAGES, forget_dead_workers, timed
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf, prepare_default
from handful_serving.startup import exit_on_error, turn_off_usage_reports
from handful_serving.tasks import TaskReader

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
        reader = TaskReader(self.settings)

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

        # A classifier brings its features along.
        to_embed = len(targets) + (0 if classifier else len(examples.sources))
        return Response(await job.run(answer, to_embed), media_type="application/json")

    @bentoml.api(input_spec=AdaptForm, output_spec=ClassifierFile)
    async def adapt(
        self,
        ctx: bentoml.Context,
        support: list[Upload],
        labels: list[str],
        classifier: Upload | None,
        **wanted: str,
    ) -> Response:
        """Adapt once. Later requests send the file that comes back as `classifier`; the server keeps nothing."""
        job: Job = ctx.request.state.job
        examples = await job.read(partial(TaskReader(self.settings).support, support, labels, classifier))

        def answer() -> bytes:
            model = self._model(**wanted)
            made = model.make_classifier(examples, progress=job.stop_if_cancelled, timer=timed)
            IMAGES.labels(model.name).inc(len(examples.sources))
            return bytes(made)

        attachment = {"Content-Disposition": 'attachment; filename="classifier.handful"'}
        return Response(await job.run(answer, len(examples.sources)), headers=attachment, media_type="application/zip")

    def _model(self, model: str, model_id: str, embedder: str) -> Model:
        found = self.shelf.model(model)
        if model_id not in ("", found.model_id) or embedder not in ("", found.embedder.fingerprint):
            raise ModelChangedError(f"the model {found.name} has changed since this request was prepared: see /models")
        return found
