"""The server's keys: `HANDFUL_API_KEY` for everything, and the named ones of the file `HANDFUL_KEYS`."""

import hashlib
import logging
import time
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, TypeAdapter, ValidationError

from handful.core.errors import AccessError, SettingsError
from handful_serving.access.caller import Caller
from handful_serving.settings import ServerSettings

logger = logging.getLogger("bentoml.handful")

MAIN_KEY = "HANDFUL_API_KEY"
REREAD_SECONDS = 1


class NamedKey(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt `classifiers` must not mean all of them.

    key: Annotated[str, StringConstraints(strip_whitespace=True, min_length=16)]
    access: Literal["read", "write"]
    classifiers: tuple[Annotated[str, StringConstraints(pattern=r"^[a-z0-9._*-]+$")], ...] = ("*",)


class Keyring:
    """The file is read again as it changes, so a key is added or revoked without a restart."""

    def __init__(self, settings: ServerSettings) -> None:
        self._file, self._main = settings.keys, (settings.api_key or "").strip()
        self._callers, self._read_at = self._read(), time.monotonic()
        self._fault: str | None = None
        self.is_in_use = bool(self._main or self._file)

    def caller(self, authorization: str) -> Caller:
        self._read_again()
        scheme, _, given = authorization.partition(" ")
        # Digests are compared, so the time that it takes says nothing of a key.
        if scheme.lower() == "bearer" and (caller := self._callers.get(_digest(given.encode("latin-1")))):
            return caller
        raise AccessError(
            f"the API key is {'wrong' if given else 'missing'}: set HANDFUL_API_KEY to the server's,"
            " or send the header 'Authorization: Bearer KEY'"
        )

    def _read_again(self) -> None:
        if not self._file or time.monotonic() < self._read_at + REREAD_SECONDS:
            return
        self._read_at = time.monotonic()
        try:
            self._callers, self._fault = self._read(), None
        except SettingsError as error:
            if str(error) != self._fault:
                logger.error("Keeping the earlier keys: %s", error)
            self._fault = str(error)

    def _read(self) -> dict[bytes, Caller]:
        callers = {_digest(self._main.encode()): Caller(MAIN_KEY)} if self._main else {}
        for name, each in _named_keys(self._file).items() if self._file else ():
            refusal = f"the key {name!r} may only read, so it can neither change classifiers nor see their examples"
            caller = Caller(name, refusal if each.access == "read" else None, each.classifiers)
            if (other := callers.setdefault(_digest(each.key.encode()), caller)) is not caller:
                raise SettingsError(f"{self._file}: {name} has the same key as {other.name}: give each its own")
        return callers


def _named_keys(file: Path) -> dict[str, NamedKey]:
    """No error repeats a value, which may be a key."""
    try:
        return TypeAdapter(dict[str, NamedKey]).validate_python(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"HANDFUL_KEYS must name a file that can be read ({str(error.strerror).lower()})") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise SettingsError(f"{file}: {'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}") from None
    except ValueError as error:
        raise SettingsError(f"{file} is not a TOML file in UTF-8: {error}") from None


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
