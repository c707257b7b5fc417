"""Whether two files show one picture: saved again, resized, turned, brightened or cropped.

Features cannot tell, since they are made to bring different photos of one thing together. So the thumbnails are laid
over each other, and what is left must be faint and even: two frames of a fixed camera differ in one spot.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

SIDE = 96
"""The longest side of a thumbnail."""
SEARCH_SIDE, COMPARED_SIDE, CHROMA_BLOCK = 32, 40, 4
ALIGNMENT_STEPS = 8
SMALLEST_CROP = 0.45
"""Of the largest window of its shape."""
LEAST_SEARCH_CORRELATION = 0.7
MOST_GAIN = 1.6
MOST_MISFIT = 0.2
"""The root mean square of what is left, as a share of the picture's contrast."""
PEAK_TO_MISFIT, FAINT, PLAIN = 6, 6, 24
"""What is left in one spot may be that many times its root mean square, within those bounds in grey levels."""
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def is_same_picture(old: Image.Image, new: Image.Image) -> bool:
    """Both are RGB thumbnails, in their own proportions."""
    return any(_fits(*pair) for pair in _overlays(old, new))


def _overlays(old: Image.Image, new: Image.Image) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    side = max(CHROMA_BLOCK, min(COMPARED_SIDE, max(old.size) // 2, max(new.size) // 2))
    whole = _values(old, side)
    yield whole, _values(new, side)
    yield from ((whole, _values(new.transpose(turn), side)) for turn in Image.Transpose)
    for frame, part in ((old, new), (new, old)):
        if (box := _find(frame, part)) is not None:
            box = _refined(frame, part, box, side)
            seen = int(np.clip((box[2:] - box[:2]).max() / 2, CHROMA_BLOCK, side))
            yield _values(frame, seen, box), _values(part, seen)


def _fits(old: np.ndarray, new: np.ndarray) -> bool:
    """After one change of brightness and contrast for all colours, since another colour is another thing."""
    is_usable = (np.minimum(old, new) > 8) & (np.maximum(old, new) < 247)
    contrast = new.std((0, 1)).mean()
    if contrast < FAINT or not is_usable.any() or old[is_usable].std() < 1:
        return bool(np.abs(old - new).max() < FAINT)
    gain, offset = np.polyfit(old[is_usable], new[is_usable], 1)
    left = (gain * old + offset).clip(0, 255) - new
    # JPEG keeps colour coarsely, and brightness finely.
    luma = left @ LUMA
    chroma = _blurred(left - luma[..., None], CHROMA_BLOCK)
    misfit = np.sqrt(np.mean(luma**2))
    burnt_out = 2 * PLAIN * abs(gain - 1)  # Highlights do not follow the gain.
    peak = np.abs(_blurred(luma, 2)).max() - burnt_out
    is_even = peak < np.clip(PEAK_TO_MISFIT * misfit, FAINT, PLAIN) and np.abs(chroma).max() < PLAIN + burnt_out
    return bool(1 / MOST_GAIN < gain < MOST_GAIN and misfit < MOST_MISFIT * contrast and is_even)


def _find(frame: Image.Image, part: Image.Image) -> np.ndarray | None:
    """Roughly the box of `frame` that `part` shows."""
    size = np.maximum(1, np.round(np.array(frame.size) * SEARCH_SIDE / max(frame.size))).astype(int)
    grey = np.asarray(frame.convert("F").resize(tuple(size), Image.Resampling.BILINEAR))
    largest = np.array(part.size) * (size / part.size).min()
    best, found = LEAST_SEARCH_CORRELATION, None
    for share in np.geomspace(1, SMALLEST_CROP, 18):
        width, height = np.clip(np.round(share * largest), 1, size).astype(int)
        pattern = np.asarray(part.convert("F").resize((width, height), Image.Resampling.BILINEAR))
        windows = sliding_window_view(grey, pattern.shape)
        scores = _unit(windows.reshape(*windows.shape[:2], -1)) @ _unit(pattern.ravel())
        if scores.max() > best:
            top, left = np.unravel_index(scores.argmax(), scores.shape)
            best, found = (
                scores.max(),
                np.array([left, top, left + width, top + height]) * np.tile(frame.size / size, 2),
            )
    return found


def _refined(frame: Image.Image, part: Image.Image, box: np.ndarray, side: int) -> np.ndarray:
    """Gauss-Newton steps on the box's edges, as in Lucas-Kanade alignment."""
    frame, pattern = frame.convert("F"), _unit(_values(part.convert("F"), side).ravel())
    limits, ramp = np.tile(frame.size, 2), (np.arange(side) + 0.5) / side
    box = box.clip(0, limits)
    for _ in range(ALIGNMENT_STEPS):
        seen = _unit(_values(frame, side, box).ravel())
        down, across = np.gradient(seen.reshape(side, side), *((box[2:] - box[:2]) / side)[::-1])
        slopes = np.stack([across * (1 - ramp), down * (1 - ramp[:, None]), across * ramp, down * ramp[:, None]])
        moved = (box + np.linalg.lstsq(slopes.reshape(4, -1).T, pattern - seen)[0]).clip(0, limits)
        if (moved[2:] - moved[:2]).min() < 1:
            break
        box = moved
    return box


def _values(image: Image.Image, side: int, box: np.ndarray | None = None) -> np.ndarray:
    window = None if box is None else tuple(box)
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, window), np.float32)


def _blurred(values: np.ndarray, side: int) -> np.ndarray:
    return sliding_window_view(values, (side, side), axis=(0, 1)).mean((-1, -2))


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-6)
