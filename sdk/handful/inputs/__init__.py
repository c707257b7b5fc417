"""From what a user has (folders, ZIPs, tables, images in memory) to named sources."""

from handful.images.source import ImageLike
from handful.inputs.labels import Label, LabelsLike
from handful.inputs.layouts import list_classes
from handful.inputs.readers import SupportLike, TargetLike, read_support, read_targets
from handful.inputs.source import Source
from handful.inputs.support import Support
from handful.inputs.text import Text

__all__ = [
    "ImageLike",
    "Label",
    "LabelsLike",
    "Source",
    "Support",
    "SupportLike",
    "TargetLike",
    "Text",
    "list_classes",
    "read_support",
    "read_targets",
]
