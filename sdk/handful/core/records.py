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

    @property
    def network(self) -> str:
        """A joined network's outputs are called NETWORK.BLOCK.POOLING. The first network's have no such prefix."""
        return ".".join(self.name.split(".")[:-2])

    @property
    def name_in_network(self) -> str:
        return self.name.removeprefix(f"{self.network}.")


LEVEL_OUTPUT = TrunkOutput(name="level", width=2, in_vectors=False)
"""The asinh of a deep image's mean and of its white, in its own units. An image of bytes has zeros."""
COLOUR_BINS = 6
COLOUR_OUTPUTS = tuple(TrunkOutput(name=f"colour.{part}", width=COLOUR_BINS**3) for part in ("whole", "centre"))
PLAIN_OUTPUTS = (*COLOUR_OUTPUTS, LEVEL_OUTPUT)
"""What a trunk may add to its network's outputs."""
