"""The critics. To add one, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.critics.base import CriticSection, NoCriticConfig
from handful_training.critics.pile import PileCriticConfig
from handful_training.critics.ranked import RankedConfig
from handful_training.critics.sca import ScaConfig
from handful_training.critics.set_critic import SetCriticConfig
from handful_training.parts.kinds import OpenKinds

CriticConfig = Annotated[
    NoCriticConfig | ScaConfig | RankedConfig | SetCriticConfig | PileCriticConfig,
    Field(discriminator="kind"),
    OpenKinds("critic", CriticSection, ("steps",)),
]
