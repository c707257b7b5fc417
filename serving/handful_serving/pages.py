"""What a browser opens: the API's documentation, the playground and its example. None of it needs the API key."""

import io
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from handful.core.settings import Settings
from handful.images.decoder import preview
from handful.inputs import Source

PACKAGE = Path(__file__).parent
STATIC = PACKAGE / "static"
# The wheel carries the example inside this package.
EXAMPLE = PACKAGE / "example" if (PACKAGE / "example").is_dir() else PACKAGE.parents[1] / "examples" / "clothing"
MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}
SMALL_SIDE, LARGE_SIDE = 384, 1600

# The browser itself then refuses anything from outside, any inline script, and any text that would become markup.
OWN_CONTENT_ONLY = (
    "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none'; form-action 'none';"
    " require-trusted-types-for 'script'"
)
SWAGGER_POLICY = "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'"
# Or a browser may join the scripts of two releases.
CHECK_EACH_TIME = {"Cache-Control": "no-cache"}


class _FreshFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(CHECK_EACH_TIME)
        return response


def static_route() -> BaseRoute:
    # Python takes media types from the Windows registry, where .js is often plain text, which no browser will run.
    # The table is the process's own, so this also mends the scripts that BentoML serves for the API's page.
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    return Mount("/static", _FreshFiles(directory=STATIC))


def page(name: str, policy: str = OWN_CONTENT_ONLY) -> Callable[[Request], Response]:
    return lambda _: FileResponse(STATIC / name, headers={"Content-Security-Policy": policy, **CHECK_EACH_TIME})


def picture_response(source: Source, longest_side: int, settings: Settings) -> Response:
    """A JPEG of what the model's decoder sees, whatever the file's format."""
    file = io.BytesIO()
    preview(source, longest_side, settings).save(file, "JPEG", quality=88, subsampling=0)
    return Response(file.getvalue(), media_type="image/jpeg")


def list_example(_: Request) -> Response:
    return JSONResponse({folder: _names_in(EXAMPLE / folder) for folder in ("support", "target")})


def _names_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def page_routes() -> list[BaseRoute]:
    return [
        Route("/", page("docs.html", SWAGGER_POLICY)),  # BentoML's own page loads a tracker
        Route("/playground", page("playground.html")),
        Route("/playground/example", list_example),
        Mount("/playground/example", StaticFiles(directory=EXAMPLE, check_dir=False)),
        static_route(),
    ]
