"""The networks that classify. To add one, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.backbones.base import BackboneSection
from handful_training.backbones.conv4 import Conv4Config
from handful_training.backbones.high_end import HighEndConfig
from handful_training.backbones.kernel_head import KernelHeadConfig
from handful_training.backbones.leo import LeoConfig
from handful_training.backbones.matching import MatchingConfig
from handful_training.backbones.patch_head import PatchHeadConfig
from handful_training.backbones.perceptron import PerceptronConfig
from handful_training.backbones.primal_head import PrimalHeadConfig
from handful_training.backbones.set_head import SetHeadConfig
from handful_training.backbones.transfer import TransferConfig
from handful_training.parts.kinds import OpenKinds

BackboneConfig = Annotated[
    Conv4Config
    | HighEndConfig
    | PerceptronConfig
    | KernelHeadConfig
    | SetHeadConfig
    | PatchHeadConfig
    | PrimalHeadConfig
    | MatchingConfig
    | TransferConfig
    | LeoConfig,
    Field(discriminator="kind"),
    OpenKinds("backbone", BackboneSection),
]
