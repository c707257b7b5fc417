"""From an image as it was stored to the picture that a viewer shows."""

import numpy as np
from PIL import ExifTags, Image

from handful.images.pixels.ground import on_ground
from handful.images.pixels.scaling import deep_image

UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
STRAIGHT_ALPHA = {"La": "LA", "RGBa": "RGBA"}


def displayed(image: Image.Image) -> Image.Image:
    """Upright, opaque and in sRGB, as mode L or RGB. `image` is left as it is, and may be what comes back."""
    turn, profile = _upright_turn(image), image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white.
        image = deep_image(np.asarray(image)[..., None])
    if image.mode in STRAIGHT_ALPHA:
        image = image.convert(STRAIGHT_ALPHA[image.mode])
    if profile and isinstance(profile, bytes):
        image = _in_srgb(image, profile)
    if image.has_transparency_data:
        image = on_ground(_as(image, "RGBA"))
    image = _as(image, "L" if image.mode in ("1", "L") else "RGB")
    return image if turn is None else image.transpose(turn)


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF fails in many ways, and none of them spoils the picture.
        return None


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from handful.images.pixels.profiles import in_srgb

    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return in_srgb(_as(image, mode), profile)
    image = _as(image, "RGBA")
    layer = _as(in_srgb(image.convert(mode), profile), "RGB")
    layer.putalpha(image.getchannel("A"))
    return layer


def _as(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)
