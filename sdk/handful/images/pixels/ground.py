"""The ground that shows through a transparent image."""

import numpy as np
from PIL import Image

SAMPLE_SIDE = 128
# In grey levels. A smaller step between neighbours is not seen.
FAINT = 2
# White hides an edge if black shows it this many times more strongly.
HIDDEN = 8
# Another ground is chosen when white hides this many edges for each that it shows.
MOST_HIDDEN = 0.5
DARK = 64
MOST_DARK = 0.02


def on_ground(layer: Image.Image) -> Image.Image:
    """`layer` is RGBA. The ground is white, unless that would hide the picture."""
    sample = layer.resize([min(side, SAMPLE_SIDE) for side in layer.size], Image.Resampling.NEAREST)
    return _laid_on(layer, _ground(sample))


def _ground(sample: Image.Image) -> str:
    alpha = np.asarray(sample.getchannel("A"))
    if alpha.min() == alpha.max():
        return "white"
    on_white, on_black = (_edges(_laid_on(sample, ground)) for ground in ("white", "black"))
    hidden = on_black > HIDDEN * on_white
    hides_edges = (hidden & (on_black > FAINT)).sum() > MOST_HIDDEN * (~hidden & (on_white > FAINT)).sum()
    hides_glow = on_black.sum() > HIDDEN * on_white.sum()
    if not hides_edges and not hides_glow:
        return "white"
    is_dark = np.asarray(sample.convert("L")) < DARK
    return "gray" if alpha[is_dark].sum() > MOST_DARK * alpha.sum() else "black"


def _edges(image: Image.Image) -> np.ndarray:
    """The step from each pixel to the next, down and across, in the channel where it is largest."""
    planes = np.stack([np.asarray(plane, np.int16) for plane in image.split()])
    return np.concatenate([np.abs(np.diff(planes, axis=axis)).max(0).ravel() for axis in (1, 2)])


def _laid_on(layer: Image.Image, ground: str) -> Image.Image:
    canvas = Image.new("RGB", layer.size, ground)
    canvas.paste(layer, mask=layer)
    return canvas
