"""Heat maps laid over their images."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from handful.core.settings import Settings
from handful.images import decoder
from handful.predictions import Predictions
from handful.render.sorting import Places, filling

LONGEST_SIDE = 2048
# One scale for every image, so that a good part stays clear. A map passes 1 where its image would be flagged.
LEVELS = (0.9, 1.0, 1.4)
COLOURS = ((255, 220, 0, 0), (255, 200, 0, 110), (255, 0, 0, 160))


def overlay(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    values = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BILINEAR))
    channels = [np.interp(values, LEVELS, channel).astype(np.uint8) for channel in zip(*COLOURS, strict=True)]
    return Image.alpha_composite(picture.convert("RGBA"), Image.fromarray(np.dstack(channels))).convert("RGB")


def write_maps(folder: Path, result: Predictions, settings: Settings, progress: Callable[[int, int], None]) -> None:
    """A PNG for each target that was not skipped, under its name."""
    assert result.maps is not None
    places = Places()
    rows = [row for row, error in enumerate(result.row_errors) if not error]
    names = [str(PurePosixPath(result.names[row]).with_suffix(".png")) for row in rows]
    plan = [places.claim_path(Path(), name, owner=row) for row, name in zip(rows, names, strict=True)]
    with filling(folder, plan) as draft:
        for done, (row, place) in enumerate(zip(rows, plan, strict=True), start=1):
            picture = decoder.preview(result.sources[row], LONGEST_SIDE, settings)
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            overlay(picture, result.maps[row]).save(draft / place, "PNG", compress_level=1)
            progress(done, len(plan))
