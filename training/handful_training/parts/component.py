"""What the parts of a learner have in common."""

from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field
from torch import Tensor, nn

from handful.core.errors import SettingsError

Tensors = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]


class Section(BaseModel):
    """A table of a config file. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def renamed_key(name: str, stored_as: str, **field: Any) -> Any:
    """A field that the runs and bundles of earlier releases store under another key."""
    return Field(validation_alias=AliasChoices(name, stored_as), **field)


class Layout(NamedTuple):
    """The training tasks that a learner is built for. Where their sizes vary, these are the largest."""

    input_shape: tuple[int, ...]
    """(size, size, 3) for pixels, (D,) for a frozen trunk's features."""
    ways: int
    shots: int
    targets: int
    """The number of targets in a whole task, not in each class."""
    output_widths: tuple[int, ...] = ()
    """Of a trunk that names several outputs."""

    @property
    def has_pixels(self) -> bool:
        return len(self.input_shape) == 3

    def view_width(self, views: int) -> int:
        (size,) = self.input_shape
        if size % views:
            raise SettingsError(f"the trunk's {size} features are not {views} equal views: change backbone.views")
        return size // views


class Component(nn.Module):
    """A part of a learner. Its methods are pure: they keep nothing of a task, and change no tensor in place."""

    fixed_ways = False
    """Whether it takes only the number of classes that it was built for."""
    fixed_shots = False
    noise_size = 0
    """How many random numbers it needs for a training task. It draws none itself. Critics and objectives get none."""
