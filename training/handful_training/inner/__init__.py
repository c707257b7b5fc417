"""The update rules for the support steps. To add one, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.inner.base import InnerSection
from handful_training.inner.leo import LeoStepsConfig
from handful_training.inner.maml import MamlConfig
from handful_training.inner.maml_plus_plus import MamlPlusPlusConfig
from handful_training.inner.meta_sgd import MetaSgdConfig
from handful_training.inner.mt_net import MtNetConfig
from handful_training.inner.none import NoInnerConfig
from handful_training.parts.kinds import OpenKinds

InnerConfig = Annotated[
    NoInnerConfig | MamlConfig | MetaSgdConfig | MamlPlusPlusConfig | MtNetConfig | LeoStepsConfig,
    Field(discriminator="kind"),
    OpenKinds("inner", InnerSection, ("steps",)),
]
