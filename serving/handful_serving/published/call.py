"""One request under `/classifiers`, once it is allowed and its form is read."""

import hashlib
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from starlette.requests import Request

from handful.wire.published import REQUEST_KEY_HEADER, Reference
from handful_serving.access.caller import Caller
from handful_serving.job import Job
from handful_serving.store.store import Author


@dataclass(frozen=True)
class Call:
    request: Request

    @property
    def caller(self) -> Caller:
        return self.request.state.caller

    @property
    def form(self) -> Any:
        return self.request.state.form

    @property
    def job(self) -> Job:
        return self.request.state.job

    @cached_property
    def wanted(self) -> Reference:
        """The version may follow the name, as `clothes@2`, or be a field."""
        return Reference.parse(self.request.path_params["name"], getattr(self.form, "version", "") or None)

    @cached_property
    def author(self) -> Author:
        given = self.request.headers.get(REQUEST_KEY_HEADER) or secrets.token_hex()
        request = repr((self.caller.name, self.request.method, self.request.scope["path"], given))
        return Author(self.caller.name, hashlib.sha256(request.encode()).hexdigest()[:24])
