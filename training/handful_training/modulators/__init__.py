"""The task modulators. To add one, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.modulators.arml import ArmlConfig
from handful_training.modulators.base import ModulatorSection, NoModulatorConfig
from handful_training.modulators.caml import CamlConfig
from handful_training.modulators.hsml import HsmlConfig
from handful_training.modulators.mumo import MumoConfig
from handful_training.modulators.scatter_gates import ScatterGatesConfig
from handful_training.modulators.view_gates import ViewGatesConfig
from handful_training.parts.kinds import OpenKinds

ModulatorConfig = Annotated[
    NoModulatorConfig | CamlConfig | ArmlConfig | HsmlConfig | MumoConfig | ScatterGatesConfig | ViewGatesConfig,
    Field(discriminator="kind"),
    OpenKinds("modulator", ModulatorSection),
]
