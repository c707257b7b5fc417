"""Classifiers that live on a server: their names, and what the server says of them."""

import re
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral
from typing import Self

from pydantic import BaseModel, Field

from handful.core.errors import AccessError, StoreError, TaskError
from handful.core.intervals import Accuracy

REQUEST_KEY_HEADER = "Idempotency-Key"
CURRENT = "current"
LAST_VERSION = 10**9
# Two names must differ on every file system, so there are no capitals, and none of Windows's devices.
NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))(?!.*\.\.)[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?")


class ForbiddenError(AccessError):
    """The server knows the caller, who may not do this."""

    code = "forbidden"


class DamagedError(StoreError):
    """A file in the store is not what was written."""

    code = "damaged_classifier"


@dataclass(frozen=True)
class Reference:
    """One version of a published classifier, or without `version`, whichever is current."""

    name: str
    version: int | None = None

    @classmethod
    def parse(cls, text: str, version: object = None) -> Self:
        """From `clothes`, `clothes@2` or `clothes@current`."""
        name, at, written = str(text).partition("@")
        if not (isinstance(text, str) and NAME.fullmatch(name)):
            raise TaskError(
                f"{text!r:.100} cannot name a classifier: use up to 64 lower-case letters and digits, with . _ or -"
                " between them, and not the name of a Windows device"
            )
        versions = {_version(each) for each in [written] * bool(at) + [version] * (version is not None)}
        if len(versions) > 1:
            raise TaskError(f"{text} names one version, and version={version} another: give one")
        return cls(name, *versions)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


def whole_name(text: str) -> str:
    """For what cannot be done to one version."""
    if (reference := Reference.parse(text)).name != text:
        raise TaskError(f"the server numbers the versions: write {reference.name}, not {text}")
    return text


def _version(given: object) -> int | None:
    if given == CURRENT:
        return None
    is_number = isinstance(given, Integral | str) and re.fullmatch(r"[0-9]{1,10}", str(given))
    if not (is_number and 1 <= int(str(given)) <= LAST_VERSION):
        raise TaskError(f"{given!r:.40} is not a version: they count from 1")
    return int(str(given))


class Version(BaseModel):
    """If its record in the store is damaged, `error` says so and the rest is empty."""

    classifier: str
    version: int
    current: bool
    created: datetime | None = None
    published_by: str | None = Field(default=None, description="The key's name. Only a key that may write sees it.")
    model: str | None = None
    model_id: str | None = Field(
        default=None, description="When it was published. A prediction names the one that answered."
    )
    classes: list[str] = []
    examples: int = 0
    pile: int = 0
    file_bytes: int = 0
    sha256: str | None = None
    accuracy: Accuracy | None = Field(
        default=None, description="Cross-validated on its own examples, with a 95% interval."
    )
    error: str | None = None


class Publication(Version):
    """A new version."""

    previous: Version | None = Field(default=None, description="The version that was current before.")
    doubtful_support: list[str] = Field(default=[], description="The names of examples that look mislabelled.")


class Published(BaseModel):
    """One name. If its history in the store is damaged, `error` says so."""

    name: str
    current: int | None
    versions: list[int] = Field(description="Oldest first.")
    error: str | None = None


class PublishedList(BaseModel):
    classifiers: list[Published]


class Description(BaseModel):
    name: str
    current: int | None
    versions: list[Version] = Field(description="Oldest first.")
    error: str | None = None


class ExampleNames(BaseModel):
    classifier: str
    version: int
    examples: dict[str, list[str]] = Field(description="By class.")
