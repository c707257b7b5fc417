"""The routes of `handful label`. Starlette runs those that are plain functions in threads."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from handful.core.errors import HandfulError, TaskError
from handful.core.files import writing
from handful.inputs.paths import as_path
from handful.project import FORMATS, Project
from handful.wire.protocol import to_error
from handful_serving.labelling import actions, publishing, view
from handful_serving.labelling.cards import Json, person_card, version_of, with_versions
from handful_serving.labelling.guard import Guard
from handful_serving.labelling.slots import Slots
from handful_serving.labelling.verdict import Verdicts
from handful_serving.pages import LARGE_SIDE, SMALL_SIDE, page, picture_response, static_route

STEPS_LISTED = 100


class Export(BaseModel):
    format: str
    person_only: bool = False
    folder: str = ""
    """Where a format that is a folder goes. The others are downloads."""


class Routes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._verdicts = Verdicts(project)
        self._slots = Slots()

    async def view(self, request: Request) -> Response:
        wanted = view.Request.model_validate_json(await request.body())

        def describe() -> Json:
            return view.View(self._project, self._verdicts, self._slots, wanted).describe(_author(request))

        return JSONResponse(await run_in_threadpool(describe))

    def pulse(self, request: Request) -> Response:
        status = self._project.status()
        return JSONResponse(view.pulse(status, self._verdicts.update(status, is_wanted=False)))

    async def act(self, request: Request) -> Response:
        action = actions.Action.model_validate_json(await request.body())
        done = await run_in_threadpool(actions.act, self._project, action, _author(request))
        return JSONResponse(done.model_dump())

    async def upload(self, request: Request) -> Response:
        content, name = await request.body(), request.query_params.get("name", "the file")
        ending = re.search(r"(\.\w{1,16})?\Z", name, re.ASCII)  # It tells the format.

        def import_file() -> actions.Done:
            with writing(Path("the upload")), TemporaryDirectory() as folder:
                (path := Path(folder, f"handful-upload{ending[0] if ending else ''}")).write_bytes(content)

                def renamed(words: str) -> str:
                    return words.replace(str(path), path.name).replace(path.name, name)

                try:
                    done = actions.import_labels(self._project, path, _author(request))
                except HandfulError as error:
                    raise TaskError(renamed(str(error))) from error
                return done.model_copy(update={"words": renamed(done.words)})

        return JSONResponse((await run_in_threadpool(import_file)).model_dump())

    async def export(self, request: Request) -> Response:
        return await run_in_threadpool(self._export, Export.model_validate_json(await request.body()))

    async def publish(self, request: Request) -> Response:
        wanted = publishing.Publication.model_validate_json(await request.body())
        return JSONResponse({"words": await run_in_threadpool(publishing.publish, self._project, wanted)})

    def _export(self, wanted: Export) -> Response:
        if not (suffix := FORMATS.get(wanted.format)):
            if not wanted.folder:
                raise TaskError(f"the export {wanted.format!r} needs a folder: name a new one")
            self._project.export(folder := as_path(wanted.folder), wanted.format, person_only=wanted.person_only)
            return JSONResponse({"folder": str(folder.resolve())})
        with writing(Path("the export")):
            path = Path(mkdtemp(), f"labels{suffix}")
        try:
            self._project.export(path, wanted.format, person_only=wanted.person_only)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        tidy = BackgroundTask(shutil.rmtree, path.parent)
        return FileResponse(path, filename=path.name, media_type="application/octet-stream", background=tidy)

    def history(self, request: Request) -> Response:
        steps = [step for step in self._project.history() if not step.undone and step.action not in ("audit", "undo")]

        def where(author: str) -> str:
            return "this tab" if author == _author(request) else "another tab" if author.startswith("page ") else author

        return JSONResponse(
            [
                {"id": step.id, "words": actions.sentence(step), "time": step.time, "where": where(step.author)}
                for step in steps[:STEPS_LISTED]
            ]
        )

    def reason(self, request: Request) -> Response:
        project, name = self._project, request.query_params.get("name", "")
        drawn, labels = project.status().audit_open, project.labels
        if name in drawn or (drawn and name in labels):  # A labelled one may be among the audit's answers.
            return JSONResponse({"nearest": [], "map": None})
        (proposal,) = project.proposals([name])
        nearest = with_versions(
            project, [person_card(each, labels[each]) for each in proposal.nearest if each in labels]
        )
        return JSONResponse({"nearest": nearest, "map": None if proposal.map is None else proposal.map.tolist()})

    def image(self, request: Request) -> Response:
        """Only what the project lists, and only as the decoder sees it: never a file's own bytes."""
        source = self._project.source(name := request.query_params.get("name", ""))
        version = request.query_params.get("version") or version_of(self._project, name)
        headers = {"ETag": f'"{version_of(self._project, name)}"', "Cache-Control": "private, no-cache"}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            response = Response(status_code=304)
        else:
            side = LARGE_SIDE if request.query_params.get("size") == "large" else SMALL_SIDE
            response = picture_response(source, side, self._project.model.pipeline.settings)
        if version_of(self._project, name) != version:  # Checked last, since it may change while it is read.
            raise TaskError(f"{name} has changed since its card was dealt")
        response.headers.update(headers)
        return response


def make_app(project: Project, token: str) -> Starlette:
    """Everything lies under /TOKEN/."""
    routes = Routes(project)
    posted = (routes.view, routes.act, routes.upload, routes.export, routes.publish)
    inside = [
        Route("/", page("label.html")),
        Route("/image", routes.image),
        *(Route(f"/api/{route.__name__}", route) for route in (routes.pulse, routes.history, routes.reason)),
        *(Route(f"/api/{route.__name__}", route, methods=["POST"]) for route in posted),
        static_route(),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=inside)],
        middleware=[Middleware(Guard, token=token)],
        exception_handlers=dict.fromkeys([HandfulError, ValidationError, ClientDisconnect], _error_response),
    )


def _author(request: Request) -> str:
    return request.query_params.get("author", "page")


def _error_response(request: Request, error: Exception) -> Response:
    if not isinstance(error, HandfulError):
        error = TaskError("the request is cut short, or is not from this page: reload it")
    return JSONResponse(to_error(error), 400 if isinstance(error, TaskError) else 500)
