"""Whether the last of two or four planes is alpha. An array does not say, and tifffile marks any fourth one so."""

import numpy as np
from PIL import Image

from handful.images.pixels.levels import WHITES, choose_levels, extremes, levels_of_former_bytes, sample_of
from handful.images.pixels.scaling import composite, full_levels, to_bytes

# Of the pixels that a cut-out shows at all, at least this part is opaque.
LEAST_SOLID = 0.1
# The mean opacity of a veil or a fade, from 0 to 255.
LEAST_VEIL = 64


def ends_in_alpha(values: np.ndarray, stated_white: int | None = None) -> bool:
    """`values` is [H, W, 2 or 4]. docs/image-formats.md gives the rule."""
    low, high = extremes(values[..., -1:])
    if low == high > 0:
        return True
    sample = sample_of(values)
    colours, last = sample[..., :-1], sample[..., -1:]
    opacity = to_bytes(last, full_levels(values[..., -1:], stated_white, high_bytes=False))[..., 0]
    hidden = np.ma.filled(colours[opacity == opacity.min()], 0)
    if len(hidden) > opacity.size / 100 and not np.ptp(hidden, axis=0).any():
        return True  # Where it is clearest there is no picture to hide.
    is_8_bit = values.dtype == np.uint8 or levels_of_former_bytes(last, values.dtype, low, high)
    if not is_8_bit and high not in (1, *WHITES, stated_white):
        return False
    return bool((opacity >= 250).sum() > LEAST_SOLID * (opacity > 0).sum() or opacity.mean() >= LEAST_VEIL)


def channels_image(values: np.ndarray, stated_white: int | None = None) -> Image.Image:
    """Each plane of [H, W, C] on its own scale and in its own colour, as in a microscope's stack."""
    planes = (values[..., number : number + 1] for number in range(values.shape[2]))
    return composite([to_bytes(plane, choose_levels(plane, stated_white=stated_white))[..., 0] for plane in planes])
