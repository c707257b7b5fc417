"""Drawn parts whose flaws are known."""

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 900, 300
PLACES = [(0.2, 0.3), (0.7, 0.6), (0.98, 0.9)]


def part(seed, flaw=None, place=PLACES[0]):
    """A long, ribbed plate."""
    rng = np.random.default_rng(seed)
    ribs = 130 + 30 * np.sin(np.arange(WIDTH) / 9 + rng.uniform(0, 7)) + rng.normal(0, 5, (HEIGHT, WIDTH))
    image, (x, y) = Image.fromarray(ribs.astype(np.uint8)).convert("RGB"), np.multiply(place, (WIDTH, HEIGHT))
    if flaw == "scratch":
        ImageDraw.Draw(image).line([x - 18, y - 9, x + 18, y + 9], "white", 3)
    elif flaw == "spot":
        ImageDraw.Draw(image).ellipse([x - 14, y - 7, x + 14, y + 7], "black")
    return image
