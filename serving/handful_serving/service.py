"""The BentoML service."""

import sys
from collections.abc import Callable
from contextlib import closing

import bentoml
from bentoml.serving import running_inside_container
from starlette.responses import Response

from handful.features.file import write_rows
from handful.features.rows import FEATURE_TYPE
from handful.pipeline.local_classifier import adapt_into
from handful.pipeline.pipeline import Pipeline
from handful.predictions import OnError
from handful.wire.protocol import Reply
from handful.wire.spool import Upload
from handful_serving.access.keys import Keyring
from handful_serving.app import HandfulService, own_routes
from handful_serving.bento import SelfContainedImage
from handful_serving.forms import AdaptForm, ClassifierFile, EmbedForm, FeaturesFile, PredictForm
from handful_serving.gate import Gate
from handful_serving.job import Job
from handful_serving.metrics import IMAGES, forget_dead_workers, timed
from handful_serving.published.operations import handlers
from handful_serving.published.tally import Tally, tally_path
from handful_serving.responses import failure_response
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf, prepare_default
from handful_serving.startup import exit_on_error, turn_off_usage_reports
from handful_serving.store.store import Store, open_objects
from handful_serving.tasks import Task, TaskReader
from handful_serving.workers import claim_gpu, list_gpus_for_workers, running_workers
from handful_serving.workshop import Workshop, result_response

# A small request needs the interpreter dozens of times. Beside a large one, it would wait 5 ms for each.
SWITCH_SECONDS = 0.0002

turn_off_usage_reports()
with exit_on_error():
    SETTINGS = ServerSettings.from_environment()


@bentoml.asgi_app(own_routes())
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
            settings = ServerSettings.from_environment()
            Keyring(settings)  # A fault in the keys or in the store's address stops the start.
            open_objects(settings.store)
            prepare_default(settings)
        list_gpus_for_workers()

    def __init__(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        forget_dead_workers()
        settings = ServerSettings.from_environment()
        self.settings = settings.for_worker(claim_gpu(settings.device, bentoml.server_context.worker_index or 1))
        self.shelf = Shelf(self.settings)
        self.shelf.load(self.shelf.default)  # Health checks answer meanwhile.
        # CUDA's libraries alone would count as a crowd.
        bounds_memory = settings.has_default_budgets and not settings.may_use_gpu
        self.workshop = Workshop(self.settings, self.shelf, bounds_memory=bounds_memory)
        self._tally = Tally(tally_path(), settings.max_measured_versions)
        self.handlers = handlers(Store(open_objects(settings.store), settings), self.workshop, self._tally)

    def __metrics__(self, others: str) -> str:
        caller = Handful.context.request.state.caller  # type: ignore[attr-defined]
        return others + self._tally.exposition(caller.may_use)

    async def __is_alive__(self) -> bool:
        """In a container BentoML replaces no worker, and leaves it to the platform to restart the whole."""
        return not running_inside_container() or running_workers() >= self.settings.workers

    async def __is_ready__(self) -> bool:
        return self.shelf.default in self.shelf.loaded

    @bentoml.api(input_spec=PredictForm, output_spec=Reply)
    async def adapt_and_predict(
        self,
        ctx: bentoml.Context,
        support: list[Upload | str],
        labels: list[str],
        classifier: Upload | None,
        pile: list[Upload],
        target: list[Upload],
        transductive: bool,
        on_error: OnError,
        **wanted: str,
    ) -> Response:
        """Label the targets from the examples in the support."""

        def read(reader: TaskReader, _: Pipeline) -> Task:
            return Task(reader.with_pile(reader.support(support, labels, classifier), pile), reader.targets(target))

        def answer(job: Job, model: Pipeline, task: Task) -> Response:
            assert task.support
            result = model.run(
                task.support,
                task.targets,
                transductive=transductive,
                on_error=on_error,
                progress=job.watch,
                timer=timed,
            )
            return result_response(job, result)

        return await self._serve(ctx, read, answer, **wanted)

    @bentoml.api(input_spec=AdaptForm, output_spec=ClassifierFile)
    async def adapt(
        self,
        ctx: bentoml.Context,
        support: list[Upload | str],
        labels: list[str],
        classifier: Upload | None,
        pile: list[Upload],
        **wanted: str,
    ) -> Response:
        """Adapt once. Later requests send the file that comes back as `classifier`."""

        def read(reader: TaskReader, _: Pipeline) -> Task:
            return Task(reader.with_pile(reader.support(support, labels, classifier), pile), [])

        def answer(job: Job, model: Pipeline, task: Task) -> Response:
            assert task.support
            adapt_into(job.reply, model, task.support, job.watch, timed)
            return job.reply.response("application/zip", "classifier.handful")

        return await self._serve(ctx, read, answer, **wanted)

    @bentoml.api(input_spec=EmbedForm, output_spec=FeaturesFile)
    async def embed(self, ctx: bentoml.Context, target: list[Upload], on_error: OnError, **wanted: str) -> Response:
        """The images' features. Later requests send the file that comes back wherever those images would go."""

        def read(reader: TaskReader, model: Pipeline) -> Task:
            images = reader.targets(target)
            self.settings.check_reply(len(images) * model.embedder_record().width * FEATURE_TYPE.itemsize)
            return Task(None, images)

        def answer(job: Job, model: Pipeline, task: Task) -> Response:
            errors: dict[str, str] = {}
            model = model.suited_to(task.targets)
            rows = model.named_rows(task.targets, errors if on_error == "skip" else None, job.watch)
            with timed("embed"), closing(rows):
                write_rows(job.reply, model.embedder_record(), rows, errors)
            return job.reply.response("application/octet-stream", "images.features")

        return await self._serve(ctx, read, answer, **wanted)

    async def _serve(
        self,
        ctx: bentoml.Context,
        read: Callable[[TaskReader, Pipeline], Task],
        answer: Callable[[Job, Pipeline, Task], Response],
        **wanted: str,
    ) -> Response:
        job: Job = ctx.request.state.job

        def work(task: Task) -> Response:
            response = answer(job, model, task)
            IMAGES.labels(model.name).inc(len(task.sources))
            return response

        try:
            model = await self.workshop.model(**wanted)
            # A client that prepares its request for one model has settled its classes, and counts on getting them back.
            as_sent = bool(wanted["model_id"])
            return await self.workshop.run(job, model, lambda reader: read(reader, model), work, labels_as_sent=as_sent)
        except Exception as error:  # BentoML would answer in shapes of its own.
            response = failure_response(error)
            ctx.response.status_code = response.status_code
            return response


Handful.add_asgi_middleware(Gate, settings=SETTINGS)  # type: ignore[attr-defined]
