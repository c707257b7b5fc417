"""The networks that classify. To add one, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.backbones.conv4 import Conv4Config
from handful_training.backbones.high_end import HighEndConfig
from handful_training.backbones.kernel_head import KernelHeadConfig
from handful_training.backbones.linear import LinearConfig

BackboneConfig = Annotated[Conv4Config | HighEndConfig | LinearConfig | KernelHeadConfig, Field(discriminator="kind")]
