"""What the playground cannot do in the browser: draw every format, and read folders by the command's rule."""

import io
from typing import IO

from pydantic import Base64Bytes, BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.inputs import Source
from handful.inputs.class_names import class_key
from handful.inputs.folders import Listing, list_entries
from handful.inputs.layouts import find_classes
from handful.wire.spool import Upload
from handful_serving.job import Job
from handful_serving.pages import LARGE_SIDE, picture_response

MAX_LISTING_BYTES = 32 << 20


class Drop(BaseModel):
    paths: list[str]
    as_classes: bool = False
    starts: dict[int, Base64Bytes] = {}
    """The first bytes of some files, by their place in `paths`."""


class _File:
    """Opens as the start of a file in the browser, and remembers being asked for one that was not sent."""

    def __init__(self, place: int, start: bytes | None) -> None:
        self.place, self.is_unclear, self._start = place, False, start

    def __call__(self) -> IO[bytes]:
        self.is_unclear = self._start is None
        return io.BytesIO(self._start or b"")


async def answer(request: Request, settings: Settings) -> Response:
    """Run the helper that the path ends in, on the request's body."""
    job: Job = request.state.job
    helper = HELPERS[request.url.path.rpartition("/")[2]]
    async for chunk in job.chunks():
        job.spool.append(chunk)
    return await job.run(lambda: helper(job.spool.since(0, "the file"), settings), images=1)


def thumbnail(body: Upload, settings: Settings) -> Response:
    return picture_response(Source(body.name, body.open), LARGE_SIDE, settings)


def listing(body: Upload, settings: Settings) -> Response:
    """`images` are places in `paths`, each with its class. `unclear` are the files that only their content can tell."""
    try:
        drop = Drop.model_validate_json(body.open().read(MAX_LISTING_BYTES))
    except ValidationError as error:
        raise TaskError("the list of files is too long, or is not the playground's: drop fewer at a time") from error
    settings.enforce("max_zip_files", len(drop.paths), f"the folders hold {len(drop.paths):,} files")
    files = [_File(place, drop.starts.get(place)) for place in range(len(drop.paths))]
    found = list_entries(zip(drop.paths, files, strict=True), "the folder", "image")
    if unclear := [file.place for file in files if file.is_unclear]:
        return JSONResponse({"unclear": unclear})
    classes = _classes(found, drop.paths) if drop.as_classes else {}
    labelled = [(image, label) for label, images in classes.items() for image in images]
    pairs = labelled if classes else [(image, None) for image in found.images]
    images = [(_place(image), label) for image, label in pairs]
    return JSONResponse({"unclear": [], "images": images, "classes": list(classes), "notes": found.notes})


def _classes(found: Listing, paths: list[str]) -> dict[str, list[Source]]:
    """One folder with only images in it is a class too."""
    classes: dict[str, list[Source]] = {}
    for label, images in find_classes(found).items():
        classes.setdefault(class_key(label), []).extend(images)
    if found.images and not found.all_folders:
        folder, slash, _ = paths[_place(found.images[0])].partition("/")
        return {class_key(folder): found.images} if slash else {}
    return classes


def _place(image: Source) -> int:
    assert isinstance(image.content, _File)
    return image.content.place


HELPERS = {"thumbnail": thumbnail, "listing": listing}
