"""From what a user has (folders, ZIPs, tables, images in memory) to named sources, and from those to pixels."""

from handful.inputs.decoder import decode, shrink
from handful.inputs.folders import list_images
from handful.inputs.labels import Label, LabelsLike
from handful.inputs.layouts import list_classes
from handful.inputs.readers import SupportLike, TargetLike, read_support, read_targets
from handful.inputs.source import ImageLike, Source
from handful.inputs.support import Support

__all__ = [
    "ImageLike",
    "Label",
    "LabelsLike",
    "Source",
    "Support",
    "SupportLike",
    "TargetLike",
    "decode",
    "list_classes",
    "list_images",
    "read_support",
    "read_targets",
    "shrink",
]
