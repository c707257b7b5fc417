"""The `HANDFUL_*` environment variables that local calls and the server share."""

from pathlib import Path
from typing import Self

from platformdirs import user_cache_path
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from handful.core.errors import LimitError, SettingsError

PREFIX = "HANDFUL_"


def _usable_cores() -> int:
    from loky import cpu_count  # Unlike os.cpu_count, it knows a container's CPU quota.

    return cpu_count()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    api_key: str | None = Field(default=None, repr=False)
    models: str = ""
    """More bundles: folders, separated as in PATH, each a bundle or a folder of bundles."""
    cache: Path = Field(default_factory=lambda: user_cache_path("handful", appauthor=False))
    memory_cache_mib: NonNegativeInt = 256
    adapted_cache_mib: NonNegativeInt = 512
    """Memory for what the model made of large support sets, so that each is adapted to once."""
    disk_cache_mib: NonNegativeInt = 4096
    threads: PositiveInt = Field(default_factory=_usable_cores)
    decode_memory_mib: PositiveInt = 1024
    """How much memory the images that are being decoded at one moment may take."""
    zip_encoding: str = ""
    """The encoding of names in a ZIP that does not mark them as UTF-8, such as cp932."""

    max_classes: PositiveInt = 500
    max_support_images: PositiveInt = 5_000
    max_pixels: PositiveInt = 120_000_000
    max_decode_mib: PositiveInt = 8192
    """Memory for decoding one image. The server's default is lower."""
    max_zip_files: PositiveInt = 100_000
    max_zip_growth_mib: PositiveInt = 1024
    """How much larger than a ZIP its contents may be. Photos hardly grow, and a bomb does little else."""

    @field_validator("cache")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            fault = error.errors()[0]
            variable = PREFIX + str(fault["loc"][0]).upper()
            raise SettingsError(f"{variable}={fault['input']} cannot be used: {fault['msg'].lower()}") from error

    def enforce(self, limit: str, amount: int, fact: str) -> None:
        """Raise LimitError, stating `fact`, if `amount` is past the setting named `limit`."""
        if amount > getattr(self, limit):
            raise self.refusal(limit, fact)

    def refusal(self, limit: str, fact: str) -> LimitError:
        return LimitError(f"{fact}, and the limit is {getattr(self, limit):,}: {PREFIX}{limit.upper()} raises it")
