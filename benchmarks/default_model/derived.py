"""Further training sets, made from the downloaded ones or drawn from nothing. Each is seeded by its name."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.default_model import drawn
from benchmarks.default_model.cameras import any_camera, dyed
from benchmarks.default_model.drawn import Painter, Rng
from handful_training.data.wide_source import FRAMES_SET

Change = Callable[[Rng, Image.Image], Image.Image]


def grey(rng: Rng, image: Image.Image) -> Image.Image:
    return drawn.photograph(rng, image.convert("L"), harshness=0.3, smallest=64)


def tiny(rng: Rng, image: Image.Image) -> Image.Image:
    return drawn.photograph(rng, image, harshness=0.4, smallest=24)


def close_up(rng: Rng, image: Image.Image, share: float = 0.4, margin: float = 0.15) -> Image.Image:
    left, top = rng.uniform(margin, 1 - margin - share, 2)
    box = np.array([left, top, left + share, top + share]) * np.tile(image.size, 2)
    return image.crop(tuple(box)).rotate(90 * rng.integers(4), expand=True)


def small_subject(rng: Rng, image: Image.Image) -> Image.Image:
    """Anywhere on a background that is the same for every image."""
    scene = drawn.to_image(0.5 + 0.1 * drawn.noise(np.random.default_rng(0), 6)).resize((224, 224))
    side = int(rng.uniform(60, 100))
    scene.paste(image.resize((side, side)), tuple(rng.integers(0, 224 - side, 2)))
    return scene


def shaken(rng: Rng, image: Image.Image, amount: float) -> Image.Image:
    """The next frame from a camera that is held in the hand."""
    left, top, right, bottom = rng.uniform(0, amount, 4) * np.tile(image.size, 2)
    cropped = image.crop((left, top, image.width - right, image.height - bottom))
    return ImageEnhance.Brightness(cropped).enhance(np.exp(rng.normal(0, amount / 2)))


def reshot(rng: Rng, image: Image.Image) -> Image.Image:
    """Nearly the same picture, taken again."""
    left, top, right, bottom = rng.uniform(0, 0.12, 4) * np.tile(image.size, 2)
    cropped = image.crop((left, top, image.width - right, image.height - bottom))
    return ImageOps.mirror(cropped) if rng.random() < 0.5 else cropped


CHANGED: dict[Change, tuple[str, ...]] = {
    grey: ("tf-flowers", "blood-cells", "clothing", "monkeys", "pollen"),
    tiny: ("tf-flowers", "groceries", "sign-digits", "coins", "rice-grains", "snacks", "monkeys"),
    close_up: ("waste", "groceries"),
    small_subject: ("tf-flowers", "groceries"),
}
CHANGED_CLASSES, CHANGED_IMAGES = 12, 45
BURSTS = ("waste", "monkeys")
BURST_CLASSES, BURST_PHOTOS, BURST_FRAMES = 5, 22, 7
# Classes and images a class. Many classes teach wide tasks, and many images teach large piles.
DRAWN_SHAPES = ((7, 40), (7, 40), (20, 24), (7, 40), (5, 130))
DRAWN_SETS = {"textures": 5, "flaws": 4, "specimens": 5, "badges": 5, "tiles": 2, "documents": 2}
PHOTOGRAPHED = (
    *("blood-cells", "clothing", "coffee-symptoms", "coins", "drawn-badges-0", "drawn-flaws-0", "drawn-specimens-0"),
    *("drawn-textures-1", "drawn-tiles-0", "groceries", "monkeys", "pollen", "rice-grains", "sign-digits", "snacks"),
    *("tf-flowers", "waste", "waste-close-up"),
)
CAMERAS, CAMERA_CLASSES, CAMERA_IMAGES = 3, 7, 24
RUNS_A_SET, RUN_FRAMES = 16, 4
DYED = ("clothing", "snacks", "waste", "groceries", "coins", "monkeys")
DYED_CLASSES, DYED_IMAGES = 8, 28
BACKDROPS = ("groceries", "coffee-symptoms", "tf-flowers")

Classes = Iterator[tuple[str, Iterable[Image.Image]]]
Maker = Callable[[Rng, Callable[[str], Path]], Classes]
"""Gives a set's classes. Its second argument gives the folder of a downloaded set."""


def derived_sets() -> dict[str, Maker]:
    makers: dict[str, Maker] = {f"{name}-bursts": partial(_bursts, name) for name in BURSTS}
    for change, names in CHANGED.items():
        makers |= {f"{name}-{change.__name__.replace('_', '-')}": partial(_changed, name, change) for name in names}
    for kind, count in DRAWN_SETS.items():
        makers |= {f"drawn-{kind}-{number}": partial(_drawn, kind, *DRAWN_SHAPES[number]) for number in range(count)}
    for name in PHOTOGRAPHED:
        makers |= {f"{name}-cameras@{number}": partial(_photographed, name, number) for number in range(CAMERAS)}
    return makers | {f"{name}-dyed": partial(_dyed, name) for name in DYED} | {FRAMES_SET: _runs}


def write_derived(name: str, folder: Path, downloaded: Callable[[str], Path]) -> None:
    for label, images in derived_sets()[name](np.random.default_rng(zlib.crc32(name.encode())), downloaded):
        (folder / label).mkdir(parents=True)
        for number, image in enumerate(images):
            image.save(folder / label / f"{number:03}.jpg", quality=92)


def _changed(name: str, change: Change, rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    classes = sorted(downloaded(name).iterdir())
    for number in rng.permutation(len(classes))[:CHANGED_CLASSES]:
        files = sorted(classes[number].iterdir())[:CHANGED_IMAGES]
        yield classes[number].name, (change(rng, _open(file)) for file in files)


def _bursts(name: str, rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    for label in sorted(downloaded(name).iterdir())[:BURST_CLASSES]:
        files = sorted(label.iterdir())[:BURST_PHOTOS] * BURST_FRAMES
        yield label.name, (reshot(rng, _open(file)) for file in files)


def _photographed(name: str, number: int, rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    """The same images for each camera. The first camera changes nothing."""
    camera = any_camera(rng) if number else lambda image: image
    classes = sorted(downloaded(name).iterdir())
    for label in classes[:: max(1, len(classes) // CAMERA_CLASSES)][:CAMERA_CLASSES]:
        yield label.name, (camera(_small(file)) for file in sorted(label.iterdir())[:CAMERA_IMAGES])


def _runs(rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    """A class is a few frames of one photo."""
    for name in PHOTOGRAPHED:
        files = sorted(downloaded(name).glob("*/*"))
        for number in rng.choice(len(files), RUNS_A_SET, replace=False):
            image, amount = _small(files[number]), rng.uniform(0.02, 0.09)
            yield f"{name}-{number}", [shaken(rng, image, amount) for _ in range(RUN_FRAMES)]


def _dyed(name: str, rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    """A class is a colour, whatever the subject."""
    files, spread = sorted(downloaded(name).glob("*/*")), rng.uniform(0.04, 0.1)
    for label in range(DYED_CLASSES):
        colour = rng.random(3) if rng.random() < 0.7 else np.full(3, rng.random())
        chosen = rng.choice(len(files), DYED_IMAGES)
        yield f"{label:02}", (dyed(rng, _small(files[number]), rng.normal(colour, spread)) for number in chosen)


def _drawn(kind: str, classes: int, images: int, rng: Rng, downloaded: Callable[[str], Path]) -> Classes:
    photos = sorted(path for name in BACKDROPS for path in downloaded(name).glob("*/*"))

    def any_photo() -> Image.Image:
        return _open(photos[rng.integers(len(photos))])

    def tiles() -> Iterator[Painter]:
        """A class is one or two photos, and its images are small parts of them."""
        while True:
            scenes = [any_photo() for _ in range(rng.integers(1, 3))]
            yield lambda scenes=scenes: close_up(rng, scenes[rng.integers(len(scenes))], share=0.25, margin=0)

    painters = {
        "textures": drawn.textures(rng),
        "flaws": drawn.flaws(rng),
        "specimens": drawn.specimens(rng),
        "badges": drawn.badges(rng, any_photo),
        "tiles": tiles(),
        "documents": drawn.documents(rng),
    }
    for label, painter in enumerate(islice(painters[kind], classes)):
        yield f"{label:02}", (painter() for _ in range(images))


def _open(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def _small(path: Path) -> Image.Image:
    return _open(path).resize((224, 224), reducing_gap=2)
