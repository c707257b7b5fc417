"""Colour spaces that AVIF, HEIC and PNG name by the numbers of ITU-T H.273, and not by a profile."""

from functools import lru_cache

import numpy as np

# The chromaticities of red, green and blue.
SRGB = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
WIDE_PRIMARIES = {
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
D65 = (0.3127, 0.3290, 1.0)
LINEAR, PQ, HLG = 8, 16, 18
# In candelas a square metre, from ITU-R BT.2408.
PAPER_WHITE, PQ_PEAK, HLG_PEAK = 203, 10_000, 1000
# Light above this part of paper white is squeezed into what is left.
KNEE = 0.5


@lru_cache(maxsize=16)
def named_profile(primaries: int, transfer: int) -> bytes | None:
    """An ICC profile for a wide, linear or HDR space. Viewers show the others as sRGB."""
    if primaries not in WIDE_PRIMARIES and transfer not in (LINEAR, PQ, HLG):
        return None
    from imagecodecs import cms_profile

    corners = np.column_stack([np.reshape(WIDE_PRIMARIES.get(primaries, SRGB), (3, 2)), np.ones(3)])
    curve = np.round(65535 * _light(np.linspace(0, 1, 256), transfer)).astype(np.uint16)
    return cms_profile("rgb", whitepoint=D65, primaries=corners.ravel().tolist(), transferfunction=curve)


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """From 0 to 1. The HDR curves are those of ITU-R BT.2100."""
    if transfer == LINEAR:
        return signal
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        light = PQ_PEAK * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    elif transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = HLG_PEAK * scene**1.2
    else:
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    above = (light / PAPER_WHITE - KNEE).clip(0)
    return (light / PAPER_WHITE).clip(max=KNEE) + (1 - KNEE) * above / (above + 1 - KNEE)
