"""What a browser opens: the API's documentation, the playground and its example. None of it needs the API key."""

import mimetypes
from collections.abc import Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

PACKAGE = Path(__file__).parent
STATIC = PACKAGE / "static"
# The wheel carries the example inside this package.
EXAMPLE = PACKAGE / "example" if (PACKAGE / "example").is_dir() else PACKAGE.parents[1] / "examples" / "clothing"
# The browser itself then refuses anything from outside, and any inline script.
OWN_CONTENT_ONLY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'"
}
MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


def static_route() -> BaseRoute:
    # Python takes media types from the Windows registry, where .js is often plain text, which no browser will run.
    # The table is the process's own, so this also mends the scripts that BentoML serves for the API's page.
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    return Mount("/static", StaticFiles(directory=STATIC))


def page(name: str) -> Callable[[Request], Response]:
    return lambda _: FileResponse(STATIC / name, headers=OWN_CONTENT_ONLY)


def list_example(_: Request) -> Response:
    return JSONResponse({folder: _names_in(EXAMPLE / folder) for folder in ("support", "target")})


def _names_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def page_routes() -> list[BaseRoute]:
    return [
        Route("/", page("docs.html")),  # BentoML's own page loads a tracker
        Route("/playground", page("playground.html")),
        Route("/playground/example", list_example),
        Mount("/playground/example", StaticFiles(directory=EXAMPLE, check_dir=False)),
        static_route(),
    ]
