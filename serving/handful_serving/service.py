"""The BentoML service."""

import sys
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

import bentoml
from bentoml.serving import running_inside_container
from starlette.responses import Response

from handful.core.errors import ModelError
from handful.features.file import write_rows
from handful.features.rows import FEATURE_TYPE
from handful.images.pixels import budget
from handful.pipeline.local_classifier import adapt_into
from handful.pipeline.pipeline import Pipeline
from handful.predictions import OnError
from handful.wire.protocol import ModelChangedError, Reply, reply_json
from handful.wire.spool import Upload
from handful_serving.app import HandfulService, own_routes
from handful_serving.bento import SelfContainedImage
from handful_serving.forms import AdaptForm, ClassifierFile, EmbedForm, FeaturesFile, PredictForm
from handful_serving.gate import Gate
from handful_serving.job import Job
from handful_serving.memory import admit_image, make_room_for, make_room_when_crowded, working_memory
from handful_serving.metrics import IMAGES, forget_dead_workers, timed
from handful_serving.responses import failure_response
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf, prepare_default
from handful_serving.startup import exit_on_error, turn_off_usage_reports
from handful_serving.tasks import Task, TaskReader
from handful_serving.traffic import request_size
from handful_serving.workers import claim_gpu, list_gpus_for_workers, running_workers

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
            prepare_default(ServerSettings.from_environment())
        list_gpus_for_workers()

    def __init__(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        forget_dead_workers()
        settings = ServerSettings.from_environment()
        self.settings = settings.for_worker(claim_gpu(settings.device, bentoml.server_context.worker_index or 1))
        self.shelf = Shelf(self.settings)
        self.shelf.load(self.shelf.default)  # Health checks answer meanwhile.
        self._jobs: set[Job] = set()
        # CUDA's libraries alone would count as a crowd.
        self._bounds_memory = settings.has_default_budgets and not settings.may_use_gpu
        if self._bounds_memory:
            threading.Thread(target=make_room_when_crowded, daemon=True).start()
            budget.admissions.append(partial(admit_image, lambda: len(self._jobs)))

    async def __is_alive__(self) -> bool:
        """In a container BentoML replaces no worker, and leaves it to the platform to restart the whole."""
        return not running_inside_container() or running_workers() >= self.settings.workers

    async def __is_ready__(self) -> bool:
        return self.shelf.default in self.shelf.loaded

    @bentoml.api(input_spec=PredictForm, output_spec=Reply)
    async def adapt_and_predict(
        self,
        ctx: bentoml.Context,
        support: list[Upload],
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
            with timed("reply"):
                for piece in reply_json(result):
                    job.reply.write(piece.encode())
            return job.reply.response("application/json")

        return await self._serve(ctx, read, answer, **wanted)

    @bentoml.api(input_spec=AdaptForm, output_spec=ClassifierFile)
    async def adapt(
        self,
        ctx: bentoml.Context,
        support: list[Upload],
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

        def read_task() -> Task:
            # A client that prepares its request for one model has settled its classes, and counts on getting them back.
            return read(TaskReader(self.settings, labels_as_sent=bool(wanted["model_id"])), model)

        def work() -> Response:
            if self._bounds_memory:
                make_room_for(memory)
            return answer(job, model, kept or read_task())

        self._jobs.add(job)
        try:
            model = await self._model(**wanted)
            task = await job.read(read_task)
            count, size = len(task.sources), request_size(task, model.encoder.fingerprint)
            memory = working_memory(model, task.support, len(task.targets))
            # What was read may be a hundred times the upload's size, so a request that has to wait reads again.
            kept = task if job.traffic.has_room(size, memory) else None
            del task
            response = await job.run(work, size, memory)
        except Exception as error:  # BentoML would answer in shapes of its own.
            if isinstance(error, ModelError):
                self.shelf.load_again(wanted["model"] or self.shelf.default)
            response = failure_response(error)
            ctx.response.status_code = response.status_code
            return response
        finally:
            self._jobs.remove(job)
        IMAGES.labels(model.name).inc(count)
        return response

    async def _model(self, model: str, model_id: str, embedder: str) -> Pipeline:
        found = await self.shelf.model(model)
        if model_id not in ("", found.model_id) or embedder not in ("", found.encoder.fingerprint):
            raise ModelChangedError(f"the model {found.name} has changed since this request was prepared: see /models")
        return found


Handful.add_asgi_middleware(Gate, settings=SETTINGS)  # type: ignore[attr-defined]
