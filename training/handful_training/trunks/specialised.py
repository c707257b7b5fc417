"""The default trunk, joined by a small network that `handful-train specialise` trained on one domain."""

from pathlib import Path
from typing import ClassVar, Literal

from handful.bundle.manifest import Trunk
from handful.core.errors import SettingsError
from handful.core.records import TrunkOutput
from handful_training.trunks.base import TrunkSection
from handful_training.trunks.records import DINOV2_SMALL
from handful_training.trunks.views import Dinov2ViewsConfig

POOLINGS = ("mean", "max")


class SpecialisedConfig(TrunkSection):
    kind: Literal["specialised"] = "specialised"
    name: ClassVar[str] = f"{DINOV2_SMALL.source.repository} and a small network"
    network: str
    """A hash of its weights. Outputs are matched by name, so another network's must not share it."""

    @property
    def outputs(self) -> tuple[TrunkOutput, ...]:
        own = (TrunkOutput(name=f"own-{self.network}.{each}", width=DINOV2_SMALL.network.width) for each in POOLINGS)
        return (*Dinov2ViewsConfig(plain=True).outputs, *own)

    def write(self, size: int, path: Path) -> Trunk:
        raise SettingsError("only `handful-train specialise` makes a specialised trunk: give --init its bundle")
