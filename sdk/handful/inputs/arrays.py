"""Arrays of any depth and layout, as 8-bit images."""

from typing import Any

import numpy as np
from PIL import Image

from handful.errors import ImageError

CHANNEL_COUNTS = (1, 2, 3, 4)
# Cameras and microscopes store 8-bit and 12-bit readings in wider numbers without scaling them up.
WHITE_LEVELS = (255, 4095, 65535)
# Filters and resampling overshoot the range 0 to 1 a little.
OVERSHOOT = 0.25


def as_array(value: Any) -> np.ndarray:
    """The numbers of any library's array or tensor, on any device. A mask is kept."""
    if hasattr(value, "detach"):  # PyTorch hands over only plain tensors, of types that NumPy has.
        value = value.detach().cpu()
        if value.is_quantized:
            value = value.dequantize()
        elif value.is_floating_point() and value.element_size() < 4:
            value = value.float()
        value = value.to_dense().numpy(force=True)
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
        value = value.get()
    array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if array.dtype.type.__module__ == "ml_dtypes":  # JAX's and TensorFlow's narrow types
        return array.astype(np.float32 if "float" in array.dtype.name else np.int16)
    return array


def image_from_array(array: np.ndarray, subject: str) -> Image.Image:
    """`array` is [H, W], [H, W, C] or [C, H, W]: grey or RGB, with or without alpha."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"{subject} is an array of {array.dtype}: pass integers or floats")
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in CHANNEL_COUNTS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim != 3 or pixels.shape[2] not in CHANNEL_COUNTS or not pixels.size:
        raise ImageError(
            f"{subject} is an array of shape {array.shape}: an image is (height, width) or (height, width, channels)"
            " with up to 4 channels, and several images go in a list"
        )
    if pixels.shape[2] in (2, 4):
        pixels = np.dstack([_to_bytes(pixels[..., :-1]), _to_bytes(pixels[..., -1:])])
    else:
        pixels = _to_bytes(pixels)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    scaled = values.astype(np.float32)
    black, white = _black_and_white(scaled, whole_numbers=values.dtype.kind in "ui")
    scaled -= black
    scaled *= 255 / (white - black)
    np.nan_to_num(scaled, copy=False)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _black_and_white(values: np.ndarray, *, whole_numbers: bool) -> tuple[float, float]:
    """The usual range that holds the values, or else their own."""
    finite = np.isfinite(values)
    low = float(values.min(where=finite, initial=np.inf))
    high = float(values.max(where=finite, initial=-np.inf))
    if not whole_numbers and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return 0, 1
    for white in WHITE_LEVELS:
        if low >= 0 and high <= white:
            return 0, white
    return low, high if high > low else low + max(1, abs(low))
