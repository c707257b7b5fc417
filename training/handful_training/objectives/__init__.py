"""What meta-training minimises. To add an objective, write its file and list its config class here."""

from typing import Annotated

from pydantic import Field

from handful_training.objectives.base import ObjectiveSection
from handful_training.objectives.classes import ClassesConfig
from handful_training.objectives.open_set import OpenSetConfig
from handful_training.objectives.pile import PileObjectiveConfig
from handful_training.objectives.reptile import ReptileConfig
from handful_training.objectives.targets import AnnealedConfig, TargetsConfig
from handful_training.parts.kinds import OpenKinds

ObjectiveConfig = Annotated[
    TargetsConfig | AnnealedConfig | OpenSetConfig | PileObjectiveConfig | ClassesConfig | ReptileConfig,
    Field(discriminator="kind"),
    OpenKinds("objective", ObjectiveSection),
]
