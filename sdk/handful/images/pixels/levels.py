"""Which values of a deep image are black and white. docs/image-formats.md gives the rule and its reasons."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from handful.images.pixels.reading import note_stretch

Level: TypeAlias = float | np.ndarray
"""For all channels, or for each."""


class Levels(NamedTuple):
    black: Level
    white: Level


def _normalised(mean: list[float], deviation: list[float]) -> Levels:
    return Levels(-np.divide(mean, deviation), (1 - np.array(mean)) / deviation)


# Cameras and microscopes store 8-bit and 12-bit readings in wider numbers without scaling them up.
WHITES = (255, 4095, 65535)
# Filters and resampling overshoot the range 0 to 1 a little.
OVERSHOOT = 0.25
# Values that fill no more than this part of their usual range are stretched.
NARROW = 1 / 4
# Colour floats from 0 to 1 are most often a photo, which may be dark or pale.
NARROW_PHOTO = 1 / 16
NETWORK_INPUTS = (
    _normalised([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),  # ImageNet
    _normalised([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]),  # CLIP
)
MOST_MASK_CLASSES = 16
# Hot pixels are among this part of the values at either end.
TAIL = 0.005
# A value that fills unused ground lies this many times the scene's range away from it.
FILL_GAP = 8
# Neighbours in a scene are more alike than this, and those in noise are less so.
LEAST_LIKENESS = 0.25
SAMPLE_SIDE = 256
STRIP_VALUES = 1 << 20


def choose_levels(values: np.ndarray, *, stated_white: int | None = None, stretch: bool = True) -> Levels:
    """`values` is [H, W, C]. Masked and infinite values and NaN do not count."""
    if values.dtype == np.uint8 or values.dtype == bool:
        return Levels(0, stated_white or (1 if values.dtype == bool else 255))
    low, high = extremes(values)
    if low > high:
        return Levels(0, 1)
    sample = sample_of(values)
    if levels := levels_of_former_bytes(sample, values.dtype, low, high):
        return levels
    low, high = _without_outliers(values, sample, low, high)
    white = stated_white or usual_white(low, high, values.dtype)
    narrow = NARROW_PHOTO if white == 1 and values.shape[2] == 3 else NARROW
    if white and (not stretch or low == high or min(high, white) - max(low, 0) > narrow * white):
        return Levels(0, white)
    note_stretch(low, high)
    return Levels(low, high if high > low else low + max(1, abs(low)))


def own_levels(values: np.ndarray) -> Levels:
    """From the scene's lowest value to its highest, whatever part of a range they fill."""
    low, high = _without_outliers(values, sample_of(values), *extremes(values))
    note_stretch(low, high)
    return Levels(low, high) if low < high else choose_levels(values)


def usual_white(low: float, high: float, dtype: np.dtype) -> int | None:
    if dtype.kind in "bf" and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return 1
    return next((white for white in WHITES if low >= 0 and high <= white), None)


def extremes(values: np.ndarray, floor: float = -math.inf, ceiling: float = math.inf) -> tuple[float, float]:
    """The lowest and highest value between the bounds. With none, the lowest is above the highest."""
    low, high = math.inf, -math.inf
    for rows in strips(values):
        strip = np.ma.compressed(values[rows]) if np.ma.is_masked(values[rows]) else np.asarray(values[rows])
        if strip.size and not (floor < float(strip.min()) and float(strip.max()) < ceiling):
            strip = strip[(strip > np.float64(floor)) & (strip < np.float64(ceiling))]
        if strip.size:
            low, high = min(low, float(strip.min())), max(high, float(strip.max()))
    return low, high


def strips(values: np.ndarray) -> Iterator[slice]:
    """A few rows at a time, so that no step copies a whole large image."""
    rows = max(1, STRIP_VALUES // max(1, values[:1].size))
    return (slice(start, start + rows) for start in range(0, len(values), rows))


def likeness(line: np.ndarray) -> float:
    """The correlation of each value with the next. 0 if they are all the same."""
    if line.size < 2 or not (spread := np.ptp(line)):
        return 0
    centred = (line - line.min()) / spread
    centred -= centred.mean()
    return float((centred[1:] * centred[:-1]).sum() / (centred * centred).sum())


def sample_of(values: np.ndarray) -> np.ndarray:
    down, across = (math.ceil(side / SAMPLE_SIDE) for side in values.shape[:2])
    return np.ma.masked_invalid(values[::down, ::across].astype(np.float64))


def levels_of_former_bytes(sample: np.ndarray, dtype: np.dtype, low: float, high: float) -> Levels | None:
    """An 8-bit picture in other units has all its values on 256 even steps, however dark or pale it is."""
    candidates = [Levels(0, 1), Levels(-1, 1)] if dtype.kind == "f" else []
    if dtype.kind == "f" and sample.shape[2] == 3:
        candidates += NETWORK_INPUTS
    # Small 16-bit integers are an instrument's counts, and very small ones of any type are a mask's classes.
    if (dtype.kind == "f" or dtype.itemsize > 2) and high >= MOST_MASK_CLASSES:
        candidates.append(Levels(0, 255))
    for black, white in [*candidates, Levels(0, 65535)]:
        step = np.subtract(white, black) / 255
        if low < np.min(black - step / 2) or high > np.max(white + step / 2) or high - low < np.min(step) / 2:
            continue
        steps = np.ma.compressed((sample - black) / step)
        if not np.ndim(step):  # The sample may have missed all of a sparse image.
            steps = np.append(steps, [(low - black) / step, (high - black) / step])
        if steps.size and np.abs(steps - steps.round()).max() < 0.002:
            return Levels(black, white)
    return None


def _without_outliers(values: np.ndarray, sample: np.ndarray, low: float, high: float) -> tuple[float, float]:
    floor, ceiling = _fences(np.ma.compressed(sample.transpose(2, 0, 1)))
    return extremes(values, floor, ceiling) if low < floor or high > ceiling else (low, high)


def _fences(line: np.ndarray) -> tuple[float, float]:
    """Bounds that leave out hot pixels and fill values: those that a wide gap parts from the scene."""
    inner = line[(line > line.min()) & (line < line.max())] if line.size else line
    if inner.size:
        reach = FILL_GAP * np.ptp(inner)
        line = line[(line >= inner.min() - reach) & (line <= inner.max() + reach)]
    if not line.size:
        return -math.inf, math.inf
    ordered = np.sort(line)
    tail = math.ceil(TAIL * (len(ordered) - 1))
    low, high = ordered[tail], ordered[-1 - tail]
    if likeness(line.clip(low, high)) < LEAST_LIKENESS:
        return -math.inf, math.inf  # On a flat or noisy ground, the few values that stand out are the picture.
    return -_reach(-ordered[tail::-1], high - low), _reach(ordered[-1 - tail :], high - low)


def _reach(rising: np.ndarray, gap: float) -> float:
    """How far the values go on before the first such gap."""
    return float(rising[np.argmax(np.diff(rising, append=math.inf) > gap)] + gap)
