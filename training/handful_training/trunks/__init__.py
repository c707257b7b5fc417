"""Frozen pretrained networks. Each kind writes the `embed` graph that both training and serving run.

A new trunk of a known family is a record in `records.py`. A new family is a file beside `dinov2.py` as well.
"""

from typing import Annotated

from pydantic import Field

from handful_training.parts.kinds import OpenKinds
from handful_training.trunks.base import TrunkSection
from handful_training.trunks.hub import HubConfig
from handful_training.trunks.patches import PatchesConfig
from handful_training.trunks.specialised import SpecialisedConfig
from handful_training.trunks.timm import TimmConfig
from handful_training.trunks.views import Dinov2ViewsConfig, ViewsConfig

TrunkConfig = Annotated[
    ViewsConfig | Dinov2ViewsConfig | SpecialisedConfig | PatchesConfig | HubConfig | TimmConfig,
    Field(discriminator="kind"),
    OpenKinds("trunk", TrunkSection, ("name",)),
]
