"""Each route under `/classifiers`, once: the gate, the application and the OpenAPI document all read this table."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from re import Pattern

from pydantic import BaseModel
from starlette.responses import Response
from starlette.routing import compile_path

from handful.wire.protocol import Catalog, PublishedReply
from handful.wire.published import Description, ExampleNames, Publication, Published, PublishedList
from handful_serving.forms import Form
from handful_serving.published.call import Call
from handful_serving.published.follower import Follower
from handful_serving.published.forms import ExamplesForm, PromoteForm, PublishForm, RemoveForm, TargetsForm, VersionForm
from handful_serving.published.loader import Loader
from handful_serving.published.predictor import Predictor
from handful_serving.published.publisher import Publisher
from handful_serving.published.registry import Registry
from handful_serving.published.tally import Tally
from handful_serving.store.store import Store
from handful_serving.workshop import Workshop

ROOT, ONE = "/classifiers", "/classifiers/{name}"


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    summary: str
    form: type[Form]
    reply: type[BaseModel] | None
    """None for a classifier file."""
    writes: bool = False
    """Whether it takes a key that may write. Seeing examples does too."""
    is_job: bool = False
    """Whether it takes a place in the queue. A rollback does not, so it gets through when the queue is full."""

    @cached_property
    def pattern(self) -> Pattern[str]:
        return compile_path(self.path)[0]


_WORK = {"writes": True, "is_job": True}
OPERATIONS = (
    Operation("predict", "POST", f"{ONE}/predict", "Label the targets", TargetsForm, PublishedReply, is_job=True),
    Operation("publish", "PUT", ONE, "Publish a new version", PublishForm, Publication, **_WORK),
    Operation("edit", "POST", f"{ONE}/examples", "Add or remove examples", ExamplesForm, Publication, **_WORK),
    Operation("promote", "PUT", f"{ONE}/current", "Make a version current", PromoteForm, Published, writes=True),
    Operation("unpublish", "DELETE", ONE, "Remove a classifier, or one version", RemoveForm, Published, writes=True),
    Operation("classifiers", "GET", ROOT, "List the classifiers", Form, PublishedList),
    Operation("versions", "GET", ONE, "Describe a classifier's versions", VersionForm, Description),
    Operation("model", "GET", f"{ONE}/model", "Describe the model that answers for it", VersionForm, Catalog),
    Operation("examples", "GET", f"{ONE}/examples", "List a version's examples", VersionForm, ExampleNames, **_WORK),
    Operation("download", "GET", f"{ONE}/file", "Download a version's classifier file", VersionForm, None, **_WORK),
)

Handler = Callable[[Call], Awaitable[BaseModel | Response]]


def find_operation(method: str, path: str) -> tuple[Operation, str | None] | None:
    """And the name in its path."""
    for operation in OPERATIONS if path.startswith(ROOT) else ():
        if operation.method == method.replace("HEAD", "GET") and (match := operation.pattern.match(path)):
            return operation, match.groupdict().get("name")
    return None


def handlers(store: Store, workshop: Workshop, tally: Tally) -> dict[str, Handler]:
    """By the operation's name."""
    follower = Follower(store)
    loader = Loader(follower, workshop)
    registry, predictor = Registry(follower, loader, tally), Predictor(follower, loader, workshop, tally)
    publisher = Publisher(follower, loader, workshop, registry)
    return {
        "predict": predictor.predict,
        "publish": publisher.publish,
        "edit": publisher.edit,
        "promote": registry.promote,
        "unpublish": registry.remove,
        "classifiers": registry.list_classifiers,
        "versions": registry.describe,
        "model": predictor.model,
        "examples": predictor.example_names,
        "download": predictor.download,
    }
