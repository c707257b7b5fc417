"""Changes to a photo that keep its subject: another camera, and another colour."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.default_model.drawn import Rng, to_image

FAULT_SHARE = 0.5


def any_camera(rng: Rng) -> Callable[[Image.Image], Image.Image]:
    """A camera has about half of the faults, each to its own degree."""

    def fault(low: float, high: float, usual: float) -> float:
        return rng.uniform(low, high) if rng.random() < FAULT_SHARE else usual

    saturation, exposure, gamma = fault(0, 0.8, 1), fault(0.45, 1.4, 1), np.exp(fault(-0.5, 0.5, 0))
    haze, grain, blur = fault(0, 0.3, 0), fault(0, 0.05, 0), fault(0.5, 2.6, 0)
    tint, margin, tilt = np.exp(rng.normal(0, fault(0, 0.2, 0), 3)), max(0, fault(-0.1, 0.15, 0)), fault(-12, 12, 0)

    def camera(image: Image.Image) -> Image.Image:
        framed = image.rotate(tilt, Image.Resampling.BILINEAR) if margin else image
        box = np.array([margin, margin, 1 - margin, 1 - margin]) * np.tile(image.size, 2)
        values = np.asarray(framed.resize(image.size, box=tuple(box)).filter(ImageFilter.GaussianBlur(blur))) / 255
        grey = values.mean(2, keepdims=True)
        values = (exposure * tint * (grey + saturation * (values - grey))) ** gamma
        return to_image((1 - haze) * values + haze / 2 + rng.normal(0, grain, grey.shape))

    return camera


def dyed(rng: Rng, image: Image.Image, colour: np.ndarray) -> Image.Image:
    """The middle of the frame takes the colour, and keeps its shading."""
    values = np.asarray(image) / 255
    y, x = np.mgrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
    left, top, wide, tall = *rng.normal(0, 0.08, 2), *rng.uniform(0.45, 0.95, 2)
    subject = (6 * (1 - np.hypot((x - left) / wide, (y - top) / tall))).clip(0, 1)[..., None]
    grey = values.mean(2, keepdims=True)
    shaded = colour * np.exp(rng.normal(0, 0.15)) + 0.6 * (grey - np.average(grey, weights=subject))
    return to_image(values + subject * (shaded - values))
