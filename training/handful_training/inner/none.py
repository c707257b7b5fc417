"""No support steps, for a backbone that fits the support in closed form."""

from typing import Literal

from handful_training.inner.base import InnerLoop, InnerSection
from handful_training.parts.component import Shapes


class NoInnerConfig(InnerSection):
    kind: Literal["none"] = "none"

    @property
    def steps(self) -> int:
        return 0

    def build(self, adapted: Shapes) -> InnerLoop:
        return InnerLoop()
