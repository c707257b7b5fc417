"""Drawn image sets. Each generator fixes a style for its set, parameters for each class and noise for each image."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIZE = 128

Rng = np.random.Generator
Painter = Callable[[], Image.Image]
"""Draws another image of one class."""


def to_image(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values.clip(0, 1) * 255).astype(np.uint8)).convert("RGB")


def noise(rng: Rng, frequency: float, width: float = 0.6, stretch: float = 1.0, angle: float = 0.0) -> np.ndarray:
    """A field of unit variance with about `frequency` waves across the frame."""
    y, x = np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * 2, indexing="ij")
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    radius = np.hypot(along * stretch, across) + 1e-3
    band = np.exp(-0.5 * (np.log(radius / frequency) / width) ** 2) / radius
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(SIZE, SIZE))) * band).real
    return field / field.std()


def photograph(rng: Rng, image: Image.Image, harshness: float, smallest: int = SIZE) -> Image.Image:
    """Uneven light, blur, grain and a low resolution, which say nothing about the class."""
    side = int(np.exp(rng.uniform(np.log(smallest), np.log(min(SIZE, 3 * smallest)) + 1e-6)))
    image = image.convert("RGB").filter(ImageFilter.GaussianBlur(abs(rng.normal(0, 1.5 * harshness))))
    light = np.exp(harshness * (rng.normal(-0.3, 0.55) + 0.12 * noise(rng, 1.0)))[..., None]
    lit = to_image(np.asarray(image.resize((SIZE, SIZE))) / 255 * light).resize((side, side))
    return to_image(np.asarray(lit) / 255 + rng.normal(0, 0.02 * harshness * rng.random(), (side, side, 1)))


def textures(rng: Rng) -> Iterator[Painter]:
    """Fields of two scales. Classes differ in grain, direction, sharpness and, in some sets, colour."""
    spread, colourful, turn = rng.uniform(0.3, 0.6), rng.choice([0, 0.03, 0.08]), rng.choice([0.15, 3])
    harshness, smallest, tint = rng.uniform(0.1, 0.6), rng.choice([48, SIZE]), rng.normal(0.5, 1.5 * colourful, 3)

    def painter(traits: np.ndarray, colours: np.ndarray) -> Image.Image:
        t = traits + rng.normal(0, spread, len(traits))
        angle = t[0] + rng.normal(0, turn)
        coarse = noise(rng, 5 * np.exp(0.5 * t[1]), 0.4 * np.exp(0.4 * t[2]), np.exp(0.7 * abs(t[3])), angle)
        fine = noise(rng, 22 * np.exp(0.4 * t[4]), 0.4, np.exp(0.6 * abs(t[5])), angle + t[6])
        shaped = np.tanh(np.exp(0.8 * t[7]) * (coarse + 0.7 * t[8]))
        shade = colours + rng.normal(0, colourful * spread, colours.shape)
        field = tint + shade[0] + shaped[..., None] * (0.15 + shade[1]) + fine[..., None] * 0.04 * np.exp(0.6 * t[9])
        return photograph(rng, to_image(field), harshness, smallest)

    while True:
        yield partial(painter, rng.normal(size=10), rng.normal(0, colourful, (2, 3)))


def flaws(rng: Rng) -> Iterator[Painter]:
    """One surface for the whole set. Classes differ in the marks on it."""
    grain, stretch, roughness = rng.uniform(8, 30), rng.uniform(1, 5), rng.uniform(0.015, 0.06)
    tint, spread, harshness = rng.normal(0.5, rng.choice([0, 0.1]), 3), rng.uniform(0.25, 0.5), rng.uniform(0.2, 0.6)

    def painter(traits: np.ndarray) -> Image.Image:
        t = traits + rng.normal(0, spread, len(traits))
        marks = Image.new("L", (SIZE, SIZE))
        for _ in range(1 + rng.poisson(np.exp(1 + t[0]))):
            headings = t[1] + rng.normal(0, np.exp(t[2] - 1)) + rng.normal(0, np.exp(t[3] - 1.2), 10).cumsum()
            path = rng.uniform(0.1, 0.9, 2) * SIZE + np.exp(0.5 + t[4]) * np.c_[
                np.cos(headings), np.sin(headings)
            ].cumsum(0)
            ImageDraw.Draw(marks).line(path.ravel().tolist(), 255, 1 + int(np.exp(0.7 + 0.8 * t[5])), joint="curve")
        depth = np.asarray(marks.filter(ImageFilter.GaussianBlur(float(np.exp(0.6 * t[6] - 0.3))))) / 255
        surface = roughness * noise(rng, grain, 0.7, stretch) + depth * np.copysign(0.3, traits[7] - 0.4)
        return photograph(rng, to_image(tint + surface[..., None]), harshness)

    while True:
        yield partial(painter, rng.normal(size=8))


def specimens(rng: Rng) -> Iterator[Painter]:
    """One body on a plain slide, at any angle. Classes differ in outline, spines and inner grain."""
    colourful, spread = rng.choice([0, 0.12]), rng.uniform(0.3, 0.6)
    slide, stain = rng.choice([0.1, 0.8, 1.0]) + rng.normal(0, colourful / 2, 3), rng.normal(0.45, colourful, 3)
    harshness, smallest = rng.uniform(0.05, 0.3), rng.choice([36, 64, SIZE])
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]

    def painter(traits: np.ndarray, lobes: int, spines: int) -> Image.Image:
        t = traits + rng.normal(0, spread, len(traits))
        point = (x + 0.04 * noise(rng, 1.5) + 1j * (y + 0.04 * noise(rng, 1.5))) * np.exp(2j * np.pi * rng.random())
        point = (point.real + 1j * point.imag * np.exp(0.5 * abs(t[0]))) * np.exp(rng.normal(0, 0.15))
        bearing = np.angle(point)
        outline = 0.5 + 0.08 * t[1] * np.cos(lobes * bearing) + 0.07 * t[2] * np.cos(bearing)
        outline += 0.25 * max(t[3], 0) * np.cos(spines * bearing / 2) ** 16
        reach = abs(point) / outline.clip(0.05)
        body = (1 / (1 + np.exp(((reach - 1) * 20).clip(-30, 30))))[..., None]
        inside = 0.08 * np.exp(0.5 * t[4]) * noise(rng, 12 * np.exp(0.5 * t[5])) + 0.15 * t[6] * np.cos(
            reach * (4 + t[7])
        )
        return photograph(rng, to_image(slide * (1 - body) + body * (stain + inside[..., None])), harshness, smallest)

    while True:
        yield partial(painter, rng.normal(size=8), rng.integers(2, 7), rng.integers(2, 14))


def badges(rng: Rng, backdrop: Painter) -> Iterator[Painter]:
    """A symbol on a plate, before clutter. A set has few kinds of plate, so the symbol must tell classes apart."""
    plates = [
        (int(rng.choice([3, 4, 6, 32])), *map(tuple, rng.integers(0, 256, (2, 3)))) for _ in range(rng.integers(1, 4))
    ]
    harshness, smallest, wobble = rng.uniform(0.4, 1.1), rng.choice([24, 32, 56]), rng.choice([0.03, 0.05, 0.09])

    def painter(plate: tuple, symbol: Image.Image) -> Image.Image:
        sides, face, rim = plate
        badge = Image.new("RGBA", (SIZE, SIZE))
        ImageDraw.Draw(badge).regular_polygon((SIZE / 2, SIZE / 2, 0.46 * SIZE), sides, fill=face, outline=rim, width=8)
        badge.paste("black" if sum(face) > 350 else "white", ((SIZE - symbol.width) // 2,) * 2, symbol)
        warp = np.eye(2) * np.exp(rng.normal(0, 2 * wobble)) + rng.normal(0, 1.5 * wobble, (2, 2))
        shift = SIZE * (0.5 - warp.sum(1) / 2 + rng.normal(0, wobble, 2))
        badge = badge.transform(
            badge.size, Image.Transform.AFFINE, np.c_[warp, shift].ravel().tolist(), Image.Resampling.BILINEAR
        )
        scene = backdrop().resize(badge.size).convert("RGBA")
        return photograph(rng, Image.alpha_composite(scene, badge), harshness, smallest)

    while True:
        symbol = Image.new("L", (64, 64))
        if rng.random() < 0.5:
            text = "".join(rng.choice(list("ABEHKMRSX2345689"), rng.integers(1, 3)))
            ImageDraw.Draw(symbol).text((32, 32), text, 255, ImageFont.load_default(40), "mm", stroke_width=1)
        else:
            for _ in range(rng.integers(1, 4)):
                ImageDraw.Draw(symbol).line(
                    rng.uniform(10, 54, 6).tolist(), 255, int(rng.integers(4, 9)), joint="curve"
                )
        yield partial(painter, plates[rng.integers(len(plates))], symbol)


def documents(rng: Rng) -> Iterator[Painter]:
    """Scanned pages. Classes differ in their blocks of text, tables and pictures, and pages in their words."""
    spread, harshness, side = rng.uniform(0.04, 0.09), rng.uniform(0.05, 0.25), 2 * SIZE

    def painter(boxes: np.ndarray, kinds: np.ndarray, type_size: int) -> Image.Image:
        page = Image.new("L", (side, side), 255)
        for box, kind in zip(boxes, kinds, strict=True):
            left, top, width, height = (side * (box + rng.normal(0, spread, 4)).clip(0.03, 0.9)).astype(int).tolist()
            block = Image.new("L", (width, height), int(rng.integers(40, 200)) if kind == "picture" else 255)
            pen, font = ImageDraw.Draw(block), ImageFont.load_default(type_size * (2 if kind == "heading" else 1))
            for y in range(0, 0 if kind == "picture" else height, int(1.4 * font.size)):
                pen.text((0, y), "".join(rng.choice(list("aehinorst  "), rng.integers(10, 70))), 0, font)
                if kind == "table":
                    pen.line([width // 3, 0, width // 3, y, 0, y, width, y], 0)
            if rng.random() < 0.8:
                page.paste(block, (left, top))
        return photograph(rng, page.rotate(rng.normal(0, 1.5), fillcolor=255), harshness)

    while True:
        count = rng.integers(2, 6)
        boxes = rng.uniform([0, 0, 0.2, 0.05], [0.5, 0.8, 0.9, 0.5], (count, 4))
        kinds = rng.choice(["text", "heading", "table", "picture"], count, p=[0.5, 0.15, 0.2, 0.15])
        yield partial(painter, boxes, kinds, int(rng.integers(5, 9)))
