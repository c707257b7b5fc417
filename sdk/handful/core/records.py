"""Stored records that bundles and features both hold."""

from pydantic import BaseModel, ConfigDict, Field

UNNAMED_OUTPUT = "features"
"""The one output of a trunk that names none. The name does not tell what it holds."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrunkOutput(Record):
    """A named run of columns in an image's features."""

    name: str
    width: int = Field(gt=0)
    in_vectors: bool = False
    """Whether it is part of `Features.vectors`."""
