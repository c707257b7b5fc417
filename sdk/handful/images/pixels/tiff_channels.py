"""Microscopes' TIFF files, which keep each channel on a page of its own: ImageJ's, OME's and tifffile's.

`TiffFile.series` knows these too, but lists every plane that a description claims: gigabytes, for a tiny file.
"""

import copy
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage

from handful.images.pixels.levels import Levels
from handful.images.pixels.scaling import CHANNEL_COLOURS, ramp

OME_PLANE = ("FirstZ", "FirstT")


@dataclass(frozen=True)
class Channel:
    page: TiffPage
    table: np.ndarray | None = None
    """uint8 [256, 3]: the colour of each brightness."""
    levels: Levels | None = None


def channels_of(file: TiffFile, page: TiffPage) -> list[Channel]:
    """Those of the first plane, up to one more than can be shown. `page` is the file's first."""
    for find in (_ome_channels, _imagej_channels, _shaped_channels):
        # A description that is broken, or was copied from another file, leaves an ordinary TIFF.
        with suppress(LookupError, ValueError, TypeError, ElementTree.ParseError):
            channels = find(file, page)
            if len(channels) > 1 and all(channel.page.shape == page.shape for channel in channels):
                return channels
    return []


def colour_tables(channels: list[Channel]) -> list[np.ndarray]:
    """The file's own, if they tell the channels apart."""
    tables = [channel.table for channel in channels if channel.table is not None]
    return tables if len(tables) == len(channels) and len({table.tobytes() for table in tables}) > 1 else []


def display_range(file: TiffFile, page: TiffPage) -> Levels | None:
    """What ImageJ was showing of a deep grey image when it saved it."""
    notes = file.imagej_metadata or {}
    return _levels(notes.get("min"), notes.get("max"), page) if page.bitspersample > 8 else None


def _imagej_channels(file: TiffFile, page: TiffPage) -> list[Channel]:
    notes = file.imagej_metadata or {}
    sizes = {"c": notes.get("channels", 1), "z": notes.get("slices", 1), "t": notes.get("frames", 1)}
    order = str(notes.get("order", "czt")).lower()
    stride = math.prod(int(sizes[axis]) for axis in order[: order.index("c")])
    tables, ranges = notes.get("LUTs", []), notes.get("Ranges", [])
    return [
        Channel(
            _page(file, page, number * stride),
            np.reshape(tables[number], (3, 256)).T if len(tables) == sizes["c"] > 1 else None,
            _levels(ranges[2 * number], ranges[2 * number + 1], page) if len(ranges) == 2 * sizes["c"] else None,
        )
        for number in _numbers(sizes["c"])
    ]


def _ome_channels(file: TiffFile, page: TiffPage) -> list[Channel]:
    if not file.is_ome:
        return []
    root = ElementTree.fromstring(page.description)
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        # A set of files shares one description, which says where in which file each plane starts.
        starts = [data for data in pixels.iterfind("{*}TiffData") if _is_here(data, root)]
        first = next((data for data in starts if data.get("IFD", "0") == "0"), None)
        if first is None:
            continue
        if len(starts) > 1:
            plane = [data for data in starts if all(data.get(at, "0") == first.get(at, "0") for at in OME_PLANE)]
            places = {int(data.get("FirstC", 0)): int(data.get("IFD", 0)) for data in plane}
        else:
            order = pixels.attrib["DimensionOrder"]
            stride = math.prod(int(pixels.attrib[f"Size{axis}"]) for axis in order[2 : order.index("C")])
            places = {number: number * stride for number in _numbers(int(pixels.attrib["SizeC"]))}
        tables = dict(enumerate(_ome_table(channel.get("Color")) for channel in pixels.iterfind("{*}Channel")))
        numbers = sorted(places)[: len(CHANNEL_COLOURS) + 1]
        return [Channel(file.pages[places[number]].aspage(), tables.get(number)) for number in numbers]
    return []


def _shaped_channels(file: TiffFile, page: TiffPage) -> list[Channel]:
    notes = json.loads(page.shaped_description or "{}")
    axis = notes["axes"].index("C")
    stride = math.prod(map(int, notes["shape"][axis + 1 :])) // page.size
    return [Channel(_page(file, page, number * stride)) for number in _numbers(notes["shape"][axis]) if stride]


def _page(file: TiffFile, first: TiffPage, number: int) -> TiffPage:
    if file.pages.is_multipage or not first.is_contiguous:
        return file.pages[number].aspage()
    page = copy.copy(first)  # A large stack describes only its first plane, and the others follow that one's data.
    page.dataoffsets = tuple(offset + number * first.nbytes for offset in first.dataoffsets)
    return page


def _numbers(channels: int) -> range:
    return range(min(channels, len(CHANNEL_COLOURS) + 1))


def _is_here(data: ElementTree.Element, root: ElementTree.Element) -> bool:
    return root.get("UUID") is None or data.findtext("{*}UUID") in (None, root.get("UUID"))


def _ome_table(rgba: str | None) -> np.ndarray | None:
    return ramp(tuple((int(rgba) % 2**32).to_bytes(4)[:3])) if rgba else None


def _levels(low: object, high: object, page: TiffPage) -> Levels | None:
    if not isinstance(low, int | float) or not isinstance(high, int | float) or not 0 < high - low < math.inf:
        return None
    return None if page.dtype is None or page.dtype.kind == "i" else Levels(low, high)  # ImageJ shifts signed values.
