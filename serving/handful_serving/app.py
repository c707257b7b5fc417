"""What the server adds to BentoML's HTTP application: `/models`, `/classifiers`, the pages, and one shape of error."""

import os
from typing import Any

import bentoml
from bentoml._internal.server.http.instruments import RunnerTrafficMetricsMiddleware
from bentoml._internal.server.http.traffic import TimeoutMiddleware
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from handful_serving import playground
from handful_serving.bento import bento_environment
from handful_serving.gate import API_PATHS, HELPER_PATHS
from handful_serving.openapi import document
from handful_serving.pages import page_routes
from handful_serving.published.call import Call
from handful_serving.published.operations import OPERATIONS, find_operation
from handful_serving.responses import failure_response, no_route_response

NO_ROUTE = dict.fromkeys((404, 405), no_route_response)


def own_routes() -> Starlette:
    """To be mounted at `/`, where it also replaces BentoML's page and OpenAPI document."""

    def list_models(_: Request) -> Response:
        return JSONResponse(bentoml.get_current_service().shelf.catalog().model_dump())

    async def help_playground(request: Request) -> Response:
        try:
            return await playground.answer(request, bentoml.get_current_service().settings)
        except Exception as error:  # Starlette would answer with a plain 500.
            return failure_response(error)

    async def run_operation(request: Request) -> Response:
        try:
            reply = await bentoml.get_current_service().handlers[request.state.operation.name](Call(request))
        except Exception as error:
            return failure_response(error)
        return (
            reply if isinstance(reply, Response) else Response(reply.model_dump_json(), media_type="application/json")
        )

    routes = [
        *(Route(each.path, run_operation, methods=[each.method]) for each in OPERATIONS),
        Route("/models", list_models),
        Route("/docs.json", lambda _: JSONResponse(document())),
        *(Route(path, help_playground, methods=["POST"]) for path in HELPER_PATHS),
        *page_routes(),
    ]
    return Starlette(routes=routes, exception_handlers=NO_ROUTE)


class HandfulService(bentoml.Service):
    def to_asgi(self, is_main: bool = True) -> Any:
        """BentoML puts its own middleware outside a service's, and has no setting for these three changes.

        They name two of its private classes, which is why pyproject.toml bounds its version.
        """
        app: Any = super().to_asgi(is_main)
        # Its 504 would leave the work running, and it keeps a timer for every request until the timeout is over.
        app.user_middleware = [_lightened(each) for each in app.user_middleware if each.cls is not TimeoutMiddleware]
        app.exception_handlers.update(NO_ROUTE)
        return app

    @property
    def openapi_spec(self) -> Any:
        return document()

    def on_load_bento(self, bento: bentoml.Bento) -> None:
        super().on_load_bento(bento)
        os.environ.update(bento_environment(bento))


def _lightened(middleware: Any) -> Middleware:
    if middleware.cls is OpenTelemetryMiddleware:  # It would trace each chunk of an upload.
        return Middleware(middleware.cls, **middleware.kwargs, exclude_spans=["receive", "send"])
    if middleware.cls is RunnerTrafficMetricsMiddleware:
        return Middleware(_measured_api, middleware)
    return middleware


def _measured_api(app: ASGIApp, metrics: Middleware) -> ASGIApp:
    """BentoML keeps metrics for each path that is asked for, so made-up paths would fill the memory."""

    async def with_own_path(scope: Scope, receive: Receive, send: Send) -> None:
        await app(scope.get("handful.scope", scope), receive, send)

    measured = metrics.cls(with_own_path, *metrics.args, **metrics.kwargs)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (published := find_operation(scope["method"], scope["path"])):
            await measured({**scope, "path": published[0].path, "handful.scope": scope}, receive, send)
        else:
            await (measured if scope.get("path") in API_PATHS else app)(scope, receive, send)

    return dispatch
