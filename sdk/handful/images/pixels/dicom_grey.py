"""From a DICOM frame's stored values to grey levels, by part 3 of the standard, C.11."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.multival import MultiValue
from pydicom.pixels import apply_modality_lut

from handful.images.pixels.levels import Levels, own_levels, strips
from handful.images.pixels.scaling import to_bytes

# Their modality table leads back to X-ray intensity, for measurement. The stored values are the ones to show.
SHOWN_AS_STORED = (
    uid.XRayAngiographicImageStorage,
    uid.XRayRadiofluoroscopicImageStorage,
    "1.2.840.10008.5.1.4.1.1.12.3",  # The retired bi-plane angiography.
)


def grey_bytes(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Through the modality's scale, and then the window. Padding is black."""
    padding = _padding(stored, dataset)
    scale = _for_first_frame(dataset, "PixelValueTransformationSequence")
    if dataset.get("SOPClassUID") in SHOWN_AS_STORED:
        scale = Dataset()
    values = stored
    if tables := scale.get("ModalityLUTSequence"):
        entries, first = _table(tables[0], is_signed=stored.dtype.kind == "i")
        values = np.concatenate([_looked_up(stored[rows], entries, first) for rows in strips(stored)])
        scale = Dataset()  # The table stands in for the rescale.
    is_signed = values.dtype.kind != "u" or (_first(scale.get("RescaleIntercept")) or 0) < 0
    if window := _window(_for_first_frame(dataset, "FrameVOILUTSequence"), is_signed):
        pixels = np.concatenate([window(apply_modality_lut(values[rows], scale)) for rows in strips(values)])
    else:
        full = Levels(0, 255 if tables else 2 ** min(8, dataset.get("BitsStored") or 8) - 1)
        black, white = full if values.dtype == np.uint8 else own_levels(np.ma.MaskedArray(values, padding))
        is_reversed = (_first(scale.get("RescaleSlope")) or 1) < 0
        pixels = to_bytes(values, Levels(white, black) if is_reversed else Levels(black, white))
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        np.invert(pixels, out=pixels)
    pixels[padding] = 0
    return pixels


def _window(window: Dataset, is_signed: bool) -> Callable[[np.ndarray], np.ndarray] | None:
    """The first VOI table or window, as a function from the modality's values to bytes."""
    if tables := window.get("VOILUTSequence"):
        entries, first = _table(tables[0], is_signed)
        # Writers often state the width of the words, and not the depth of the values in them.
        greys = to_bytes(entries, Levels(0, 2 ** max(8, int(entries.max()).bit_length()) - 1))
        return lambda values: _looked_up(values, greys, first)
    centre, width = _first(window.get("WindowCenter")), _first(window.get("WindowWidth"))
    if centre is None or width is None or width <= 0:
        return None
    if (function := window.get("VOILUTFunction")) == "SIGMOID":
        return lambda values: to_bytes(np.tanh(2 * (values - centre) / width), Levels(-1, 1))
    is_exact = function == "LINEAR_EXACT" or width <= 1
    return lambda values: to_bytes(values, Levels(centre - width / 2, centre + width / 2 - (0 if is_exact else 1)))


def _table(item: Dataset, is_signed: bool) -> tuple[np.ndarray, int]:
    """The entries, and the value that maps to the first. pydicom misreads 8-bit tables and refuses 12-bit ones."""
    count, first, bits = item.LUTDescriptor
    count, data = count % 65536 or 65536, item.LUTData
    order = ">" if item.original_encoding[1] is False else "<"
    entries = np.frombuffer(data, f"{order}u2") if isinstance(data, bytes) else np.array(data, ndmin=1)
    entries = entries.astype("<u2")
    if len(entries) == (count + 1) // 2 < count:  # Two entries in each word.
        entries = entries.view(np.uint8)
    elif bits == 8 and entries.max() < 256:
        entries = entries.astype(np.uint8)
    return entries[:count], first - 65536 if is_signed and first > 32767 else first


def _looked_up(values: np.ndarray, entries: np.ndarray, first: int) -> np.ndarray:
    return entries.take(np.round(values).astype(np.int64) - first, mode="clip")


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    value, limit = dataset.get("PixelPaddingValue"), dataset.get("PixelPaddingRangeLimit")
    if not isinstance(value, int) or stored.dtype.kind == "f":
        return np.zeros(stored.shape, bool)
    # Writers mix up signed and unsigned here, so the bits count.
    low, high = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    return (stored >= low) & (stored <= high)


def _for_first_frame(dataset: Dataset, name: str) -> Dataset:
    """Enhanced files keep the scale and the window in groups, for each frame or for all."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(groups) and (items := dataset.get(groups)[0].get(name)):
            return items[0]
    return dataset


def _first(value: Any) -> float | None:
    value = value[0] if isinstance(value, MultiValue) and value else value
    return None if value in (None, "") else float(value)
