"""No support steps, for a backbone that fits the support in closed form."""

from typing import Literal

from handful_training.inner.base import InnerLoop
from handful_training.parts.component import Section, Shapes


class NoInnerConfig(Section):
    kind: Literal["none"] = "none"

    @property
    def steps(self) -> int:
        return 0

    def build(self, adapted: Shapes) -> InnerLoop:
        return InnerLoop()
