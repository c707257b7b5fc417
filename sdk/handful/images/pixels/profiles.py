"""Colour profiles, applied as a browser does."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

# The many profiles that stand for sRGB differ from each other by this many levels at most.
SAME_LEVELS = 3
MOST_PROFILE_BYTES = 16 << 20


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """`image` is L, RGB or CMYK. A profile that is broken, or for another kind of image, is ignored."""
    transform = _transform(profile, image.mode) if len(profile) <= MOST_PROFILE_BYTES else None
    if transform is None:
        return image
    if image.mode == "L":
        return image.point(np.asarray(transform.apply(_probe("L")))[0, :, 1].tolist())
    return transform.apply(image)


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the pixels are to stay as they are."""
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE  # Its shortcut for grey is coarse.
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags
        )
    except ImageCms.PyCMSError:
        return None
    probe = _probe(mode)
    shown, plain = (np.asarray(image, int) for image in (transform.apply(probe), probe.convert("RGB")))
    return transform if np.abs(shown - plain).max() > SAME_LEVELS and np.ptp(shown) else None


def _probe(mode: str) -> Image.Image:
    """One row: every grey, or colours from all over the space."""
    channels = Image.getmodebands(mode)
    colours = list(product(range(256) if channels == 1 else range(0, 256, 51), repeat=channels))
    return Image.frombytes(mode, (len(colours), 1), np.array(colours, np.uint8).tobytes())
