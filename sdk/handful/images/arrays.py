"""Arrays and tensors of any type and layout, as 8-bit images."""

from typing import Any

import numpy as np
from PIL import Image

from handful.images.pixels.alpha import channels_image, ends_in_alpha
from handful.images.pixels.levels import LEAST_LIKENESS, likeness
from handful.images.pixels.reading import Reading
from handful.images.pixels.scaling import deep_image

CHANNEL_COUNTS = (1, 2, 3, 4)
EMBEDDING_WIDTHS = (128, 192, 256, 384, 512, 768, 1024, 1152, 1280, 1536, 2048, 2560, 3072, 4096, 6912)
LEAST_EMBEDDING_WIDTH = 64
# No camera's frame is this many times wider than it is high.
STRIP = 8
USE_FEATURES = "pass the images, or the Features that model.embed makes of them"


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


def image_from_array(array: np.ndarray, reading: Reading) -> Image.Image:
    """`array` is [H, W], [H, W, C] or [C, H, W]: grey or RGB, with or without alpha, or measured channels."""
    array = as_array(array)
    if array.dtype.kind not in "buif":
        raise reading.refusal(f"is an array of {array.dtype}: pass integers or floats")
    if _holds_embeddings(array):
        raise reading.refusal(
            f"is an array of shape {array.shape} that looks like embeddings, and is not an image: {USE_FEATURES}"
        )
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in CHANNEL_COUNTS or not pixels.size:
        raise reading.refusal(
            f"is an array of shape {array.shape}: an image is (height, width) or (height, width, channels)"
            " with up to 4 channels, and several images go in a list"
        )
    reading.admit(pixels.shape[1], pixels.shape[0])
    return channels_image(pixels) if pixels.shape[2] in (2, 4) and not ends_in_alpha(pixels) else deep_image(pixels)


def _holds_embeddings(array: np.ndarray) -> bool:
    """In an image, neighbours are alike. Pure noise is still an image if it has a frame's shape."""
    if array.dtype.kind != "f" or array.ndim not in (1, 2) or not array.size:
        return False
    height, width = np.atleast_2d(array).shape
    if width < LEAST_EMBEDDING_WIDTH or array.ndim == 1:
        return width >= LEAST_EMBEDDING_WIDTH
    rows = np.nan_to_num(np.asarray(array[:: 1 + height // 32], np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)
    if likeness(rows.ravel()) >= LEAST_LIKENESS:
        return False
    if width >= STRIP * height or np.allclose(np.linalg.norm(rows, axis=1), 1, atol=0.01):
        return True
    is_frame = 4 * min(height, width) in (3 * max(height, width), 4 * max(height, width))
    return width in EMBEDDING_WIDTHS and not is_frame and bool(np.ptp(rows))
