"""The clients' calls on published classifiers, each written once as a coroutine."""

import io
import os
from abc import abstractmethod
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, SupportsBytes, TypeVar
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel

from handful.client.base import BaseClient, Http
from handful.client.failures import expecting_handful
from handful.client.packer import Call, Packer
from handful.client.replies import read_published_result
from handful.core.errors import TaskError
from handful.core.files import expand_home, saving
from handful.inputs import LabelsLike, Support, SupportLike, TargetLike, read_support, read_targets
from handful.inputs.classifier_file import SIGNATURE, read_index
from handful.predictions import OnError, check_on_error
from handful.result import Result
from handful.wire.published import (
    REQUEST_KEY_HEADER,
    Description,
    ExampleNames,
    Publication,
    Published,
    PublishedList,
    Reference,
    Version,
    whole_name,
)

Parsed = TypeVar("Parsed", bound=BaseModel)


class VersionNumber(int):
    """The number of a new version. Its `report` has the accuracy, beside that of the `previous` one."""

    report: Publication

    @classmethod
    def read(cls, _: Packer, reply: bytes) -> Self:
        report = Publication.model_validate_json(reply)
        number = cls(report.version)
        number.report = report
        return number


class PublishingClient(BaseClient[Http]):
    @abstractmethod
    def _outcome(self, call: Coroutine[Any, Any, Any]) -> Any:
        """What the call returns, or something to await for it."""

    async def _publish(
        self,
        name: str,
        support: SupportLike,
        pile: TargetLike | None,
        labels: LabelsLike | None,
        model: str | None,
        promote: bool,
        check: bool,
    ) -> VersionNumber:
        route = f"classifiers/{whole_name(name)}"
        examples = await self._blocking(read_support, support, self.settings, labels, pile)
        model = model or await self._model_to_publish(support, examples)
        options = {"promote": bool(promote), "check": bool(check)}
        call = Call(route, model, options, examples, method="PUT", headers=_once(), is_stored=True)
        return await self._post(call, VersionNumber.read)

    async def _model_to_publish(self, given: SupportLike, examples: Support) -> str | None:
        """A classifier's own if the server has it, or one that reads words. None is the server's default."""
        if not ((saved := await self._blocking(_saved_model, given)) or examples.has_words):
            return None
        catalog = await self._retried(self._fetch_catalog)
        if saved and catalog.find(saved):
            return saved
        return next((model.name for model in catalog.models if model.words and examples.has_words), None)

    async def _predict_published(
        self, reference: Reference, target: TargetLike, transductive: bool, on_error: OnError
    ) -> Result:
        targets = await self._blocking(read_targets, target, self.settings, on_error)
        check_on_error(on_error)
        options: dict[str, object] = {} if transductive else {"transductive": False}  # A frame's request stays small.
        options |= {} if on_error == "raise" else {"on_error": on_error}
        call = Call(f"classifiers/{reference}/predict", None, options, None, targets, published=reference)
        return await self._post(call, read_published_result)

    async def _edit_published(
        self,
        reference: Reference,
        support: SupportLike | None = None,
        labels: LabelsLike | None = None,
        pile: TargetLike | None = None,
        remove: Iterable[str] = (),
        model: str | None = None,
        promote: bool = True,
        check: bool = True,
    ) -> VersionNumber:
        added = None if support is None else await self._blocking(read_support, support, self.settings, labels, pile)
        options = {"remove": list(remove), "promote": bool(promote), "check": bool(check)}
        route, published = f"classifiers/{reference}/examples", None if model else reference
        call = Call(route, model, options, added, headers=_once(), is_stored=True, published=published)
        return await self._post(call, VersionNumber.read)

    async def _example_names(self, reference: Reference) -> dict[str, list[str]]:
        return (await self._ask(ExampleNames, "GET", f"classifiers/{reference}/examples")).examples

    async def _download(self, reference: Reference, path: str | os.PathLike[str]) -> None:
        data = await self._exchange("GET", f"classifiers/{reference}/file")

        def save() -> None:
            with expecting_handful(self.url):
                read_index(ZipFile(io.BytesIO(data)), str(reference))
            with saving(path, "a classifier", SIGNATURE) as draft:
                draft.write_bytes(data)

        await self._blocking(save)

    async def _classifiers(self) -> list[Published]:
        return (await self._ask(PublishedList, "GET", "classifiers")).classifiers

    async def _versions(self, name: str) -> list[Version]:
        return (await self._ask(Description, "GET", f"classifiers/{Reference.parse(name).name}")).versions

    async def _promote(self, name: str, version: int) -> None:
        if (reference := Reference.parse(name, version)).version is None:
            raise TaskError(f"name the version of {reference.name} to promote")
        route, fields = f"classifiers/{reference.name}/current", {"version": reference.version}
        await self._ask(Published, "PUT", route, json=fields, headers=_once())

    async def _unpublish(self, name: str, version: int | None) -> None:
        if (reference := Reference.parse(name, version)).version is None and (version or "@" in name):
            raise TaskError(f"name the version of {reference.name} to remove by its number")
        await self._ask(Published, "DELETE", f"classifiers/{reference}", headers=_once())

    async def _ask(self, kind: type[Parsed], method: str, route: str, **options: Any) -> Parsed:
        reply = await self._exchange(method, route, **options)
        with expecting_handful(self.url):
            return kind.model_validate_json(reply)

    async def _exchange(self, method: str, route: str, **options: Any) -> bytes:
        async def attempt() -> bytes:
            return await self._reply_to(self._http.build_request(method, route, **options))

        return await self._retried(attempt)


def _once() -> dict[str, str]:
    """With it, a write that is sent again after a lost reply is not made twice."""
    return {REQUEST_KEY_HEADER: uuid4().hex}


def _saved_model(support: object) -> str | None:
    """The model that made a classifier, or its file. None for any other support."""
    with suppress(OSError, BadZipFile, TaskError):
        if isinstance(support, str | os.PathLike | SupportsBytes):
            file = expand_home(Path(support)) if isinstance(support, str | os.PathLike) else io.BytesIO(bytes(support))
            with ZipFile(file) as archive:
                return read_index(archive, "the support").model
    return None
