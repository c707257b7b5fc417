"""Numbers of any type, as 8-bit images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from handful.images.pixels.levels import NARROW, OVERSHOOT, Levels, choose_levels, extremes, strips, usual_white

# Viewers keep the high byte of a 16-bit colour file's values, and do not round. These levels do just that.
HIGH_BYTE = Levels(127.5, 127.5 + 255 * 256)
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# ImageJ's, in its order. It shows no more channels than these at once.
CHANNEL_COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 255, 255), (255, 0, 255), (255, 255, 0))


def deep_image(
    values: np.ndarray, *, stated_white: int | None = None, stretch: bool = True, high_bytes: bool = False
) -> Image.Image:
    """`values` is [H, W, C]: grey or RGB, with or without alpha."""
    channels = values.shape[2]
    if values.dtype == np.uint8 and not stated_white and not np.ma.is_masked(values):
        return image_of(np.asarray(values), MODES[channels])
    colours, pixels = 1 if channels < 3 else 3, np.empty(values.shape, np.uint8)
    high_bytes = high_bytes and channels > 1
    levels = picture_levels(values[..., :colours], stated_white=stated_white, stretch=stretch, high_bytes=high_bytes)
    to_bytes(values[..., :colours], levels, pixels[..., :colours])
    if channels > colours:
        alpha = values[..., colours:]
        to_bytes(alpha, full_levels(alpha, stated_white, high_bytes=high_bytes), pixels[..., colours:])
    return image_of(pixels, MODES[channels])


def bands_image(values: np.ndarray, stated_white: int | None = None) -> Image.Image:
    """Two or three measured bands, as red, green and blue. They share a scale unless that would flatten one."""
    bands = [values[..., number : number + 1] for number in range(values.shape[2])]
    shared = choose_levels(values, stated_white=stated_white)
    least = NARROW * np.max(np.subtract(shared.white, shared.black))
    is_shared = all(high - low > least for low, high in map(extremes, bands))
    pixels = np.zeros((*values.shape[:2], 3), np.uint8)
    if is_shared:
        to_bytes(values, shared, pixels[..., : len(bands)])
    else:
        for number, band in enumerate(bands):
            to_bytes(band, choose_levels(band, stated_white=stated_white), pixels[..., number : number + 1])
    return image_of(pixels, "RGB")


def composite(channels: Sequence[np.ndarray], tables: Sequence[np.ndarray] = ()) -> Image.Image:
    """Add up 8-bit [H, W] channels, each through its [256, 3] table of colours, or else in ImageJ's."""
    tables = tables or [ramp(colour) for colour in CHANNEL_COLOURS[: len(channels)]]
    pixels = np.empty((*channels[0].shape, 3), np.uint8)
    for rows in strips(pixels):
        light = np.zeros(pixels[rows].shape, np.uint16)
        for channel, table in zip(channels, tables, strict=True):
            light += table[channel[rows]]
        pixels[rows] = light.clip(max=255)
    return image_of(pixels, "RGB")


def ramp(colour: tuple[int, ...]) -> np.ndarray:
    return np.linspace(0, colour, 256).round().astype(np.uint8)


def picture_levels(values: np.ndarray, *, stated_white: int | None, stretch: bool, high_bytes: bool) -> Levels:
    levels = choose_levels(values, stated_white=stated_white, stretch=stretch)
    return HIGH_BYTE if high_bytes and values.dtype == np.uint16 and levels == (0, 65535) else levels


def full_levels(values: np.ndarray, stated_white: int | None, *, high_bytes: bool) -> Levels:
    """For amounts such as alpha and ink, which mean nothing once they are stretched."""
    low, high = extremes(values)
    if low < min(-OVERSHOOT, high):  # It was shifted along with the colours.
        return Levels(low, high)
    white = stated_white or usual_white(max(low, 0), high, values.dtype) or high
    return HIGH_BYTE if high_bytes and white == 65535 else Levels(0, white)


def to_bytes(values: np.ndarray, levels: Levels, out: np.ndarray | None = None) -> np.ndarray:
    """Masked values and NaN come out black."""
    if out is None and values.dtype == np.uint8 and levels == (0, 255):
        return np.ma.filled(values, 0)
    out = np.empty(values.shape, np.uint8) if out is None else out
    span, largest = np.abs(np.subtract(levels.white, levels.black)).min(), np.abs(np.array(levels)).max()
    precision = np.float32 if 1e-30 < largest < min(1e30, 1e4 * span) else np.float64
    black, white = np.array(levels, precision)
    gain = (255 / (white.astype(np.float64) - black)).astype(precision)
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in strips(values):
            scaled = np.ma.filled(values[rows].astype(precision), np.nan)
            scaled -= black
            scaled *= gain
            np.fmax(scaled, 0, out=scaled)  # Unlike clip, it replaces NaN.
            out[rows] = np.minimum(scaled, 255, out=scaled).round(out=scaled)
    return out


def image_of(pixels: np.ndarray, mode: str) -> Image.Image:
    """`pixels` is uint8, with the channels of `mode`. The image may share its memory."""
    height, width = pixels.shape[:2]
    return Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)
